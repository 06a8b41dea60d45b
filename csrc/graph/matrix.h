// Square matrices: views of the caller's, and sparse ones that the kernels build row by row.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/parallel.h"

namespace wildmatch {

// Compressed rows whose columns ascend. With `columns` null it is dense.
template <typename T>
struct Matrix {
  int32_t size;
  const int64_t* starts;
  const int32_t* columns;
  const T* values;

  template <typename Visit>
  void for_each_in_row(int32_t row, const Visit& visit) const {
    if (columns) {
      for (int64_t e = starts[row]; e < starts[row + 1]; ++e) visit(columns[e], values[e]);
    } else {
      const T* dense = values + int64_t{row} * size;
      for (int32_t column = 0; column < size; ++column) visit(column, dense[column]);
    }
  }

  // A zero is no edge, and nor is the diagonal.
  template <typename Visit>
  void for_each_edge(int32_t node, const Visit& visit) const {
    for_each_in_row(node, [&](int32_t other, T weight) {
      if (weight != 0 && other != node) visit(other, weight);
    });
  }

  T at(int32_t row, int32_t column) const {
    if (!columns) return values[int64_t{row} * size + column];
    const int32_t* end = columns + starts[row + 1];
    const int32_t* found = std::lower_bound(columns + starts[row], end, column);
    return found != end && *found == column ? values[found - columns] : 0;
  }
};

using Graph = Matrix<float>;

struct Entry {
  int32_t column;
  double value;
};

// Ties go to the lower column.
inline constexpr auto stronger = [](const Entry& a, const Entry& b) {
  return a.value > b.value || (a.value == b.value && a.column < b.column);
};

inline void keep_strongest(std::vector<Entry>& entries, size_t count) {
  if (entries.size() <= count) return;
  std::nth_element(entries.begin(), entries.begin() + count - 1, entries.end(), stronger);
  entries.resize(count);
}

struct Sparse {
  std::vector<int64_t> starts{0};
  std::vector<int32_t> columns;
  std::vector<float> values;

  int32_t size() const { return static_cast<int32_t>(starts.size() - 1); }
  int64_t length(int32_t row) const { return starts[row + 1] - starts[row]; }
  Graph view() const { return {size(), starts.data(), columns.data(), values.data()}; }

  void add_row(const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      columns.push_back(entry.column);
      values.push_back(static_cast<float>(entry.value));
    }
    starts.push_back(static_cast<int64_t>(columns.size()));
  }
};

// Calls task(begin, end) on ranges of `step` that together cover 0 to `size`.
void for_ranges(int32_t size, int32_t step, const Workers& workers,
                const std::function<void(int32_t, int32_t)>& task);

// Calls fill(begin, end, part), which must add those rows to `part`, and joins the parts.
Sparse build_rows(int32_t size, const Workers& workers,
                  const std::function<void(int32_t, int32_t, Sparse&)>& fill);

Sparse transposed(const Sparse& matrix);

// Throws std::invalid_argument unless every index can be followed safely.
void check_indices(int32_t size, const int64_t* starts, const int32_t* columns, int64_t count);

// By a checksum of the edges and their mirror images, which needs no lookups.
bool is_symmetric(const Graph& graph, bool with_weights, const Workers& workers);

// The finaliser of SplitMix64.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
  return x ^ (x >> 31);
}

}  // namespace wildmatch
