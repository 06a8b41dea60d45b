#include "graph/sparse.h"

#include <atomic>
#include <numeric>

namespace wildmatch {

void for_ranges(int32_t size, int32_t step, const Workers& workers,
                const std::function<void(int32_t, int32_t)>& task) {
  parallel_for((int64_t{size} + step - 1) / step, workers, [&](int64_t range) {
    const int64_t end = std::min<int64_t>((range + 1) * step, size);
    task(static_cast<int32_t>(range * step), static_cast<int32_t>(end));
  });
}

Sparse build_parts(int32_t size, const Workers& workers,
                   const std::function<void(int32_t, int32_t, Sparse&)>& fill) {
  constexpr int32_t kRows = 256;
  std::vector<Sparse> parts(size / kRows + 1);
  for_ranges(size, kRows, workers,
             [&](int32_t begin, int32_t end) { fill(begin, end, parts[begin / kRows]); });
  size_t total = 0;
  for (const Sparse& part : parts) total += part.columns.size();
  Sparse whole;
  whole.columns.reserve(total);
  whole.values.reserve(total);
  for (Sparse& part : parts) {
    const int64_t offset = whole.starts.back();
    for (int32_t row = 0; row < part.size(); ++row) {
      whole.starts.push_back(offset + part.starts[row + 1]);
    }
    whole.columns.insert(whole.columns.end(), part.columns.begin(), part.columns.end());
    whole.values.insert(whole.values.end(), part.values.begin(), part.values.end());
    part = Sparse();
  }
  return whole;
}

Sparse transposed(const Sparse& matrix) {
  Sparse result{std::vector<int64_t>(matrix.starts.size()),
                std::vector<int32_t>(matrix.columns.size()),
                std::vector<float>(matrix.values.size())};
  for (const int32_t column : matrix.columns) ++result.starts[column + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int64_t> next = result.starts;
  for (int32_t row = 0; row < matrix.size(); ++row) {
    matrix.view().for_each_in_row(row, [&](int32_t column, float value) {
      result.columns[next[column]] = row;
      result.values[next[column]++] = value;
    });
  }
  return result;
}

void check_indices(int32_t size, const int64_t* starts, const int32_t* columns, int64_t count) {
  bool broken = starts[0] != 0 || starts[size] > count;
  for (int32_t row = 0; row < size; ++row) broken |= starts[row] > starts[row + 1];
  uint32_t largest = 0;
  for (int64_t e = 0; e < count; ++e)
    largest = std::max(largest, static_cast<uint32_t>(columns[e]));
  if (broken || (count > 0 && largest >= static_cast<uint32_t>(size))) {
    throw std::invalid_argument("the matrix's indices are broken");
  }
}

bool is_symmetric(const Graph& graph, bool with_weights, const Workers& workers) {
  std::atomic<uint64_t> balance{0};
  for_ranges(graph.size, 8192, workers, [&](int32_t begin, int32_t end) {
    uint64_t sum = 0;
    for (int32_t node = begin; node < end; ++node) sum += imbalance(graph, node, with_weights);
    balance += sum;
  });
  return balance == 0;
}

}  // namespace wildmatch
