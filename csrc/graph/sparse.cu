#include "graph/gpu_sparse.cuh"

namespace wildmatch {

using Counter = unsigned long long;  // What atomicAdd takes.

GpuSparse gathered(const RowsInScratch& rows) {
  const Buffer<int64_t> starts(rows.count + 1, 0);
  int64_t* start = starts.data();
  copy_bytes(start, rows.lengths + rows.first, rows.count * sizeof(int64_t));
  sum_those_before(start, starts.count);
  const int64_t total = starts.read(rows.count);
  const GpuSparse part{starts, Buffer<int32_t>(total), Buffer<float>(total)};
  int32_t* columns = part.columns.data();
  float* values = part.values.data();
  for_each_index(rows.count, [=] __device__(int64_t row) {
    const int64_t* offsets = rows.offsets + rows.first;
    const Entry* entry = rows.pool.entries + (offsets[row] - offsets[0]);
    for (int64_t e = start[row]; e < start[row + 1]; ++e, ++entry) {
      columns[e] = entry->column;
      values[e] = static_cast<float>(entry->value);
    }
  });
  return part;
}

GpuSparse joined(const std::vector<GpuSparse>& parts, const Buffer<int64_t>& lengths) {
  if (parts.size() == 1) return parts[0];
  sum_those_before(lengths.data(), lengths.count);
  const int64_t total = lengths.read(lengths.count - 1);
  const GpuSparse whole{lengths, Buffer<int32_t>(total), Buffer<float>(total)};
  int64_t done = 0;
  for (const GpuSparse& part : parts) {
    const int64_t count = part.values.count;
    copy_bytes(whole.columns.data() + done, part.columns.data(), count * sizeof(int32_t));
    copy_bytes(whole.values.data() + done, part.values.data(), count * sizeof(float));
    done += count;
  }
  return whole;
}

GpuSparse transposed(const GpuSparse& matrix) {
  const Graph graph = matrix.view();
  const int64_t total = matrix.values.count;
  const GpuSparse result{Buffer<int64_t>(graph.size + 1, 0), Buffer<int32_t>(total),
                         Buffer<float>(total)};
  const Buffer<int> filled(graph.size, 0);
  int64_t* starts = result.starts.data();
  int32_t* columns = result.columns.data();
  float* values = result.values.data();
  int* next = filled.data();
  for_each_index(total, [=] __device__(int64_t e) {
    atomicAdd(reinterpret_cast<Counter*>(starts + graph.columns[e]), Counter{1});
  });
  sum_those_before(starts, graph.size + 1);
  for_each_index(graph.size, [=] __device__(int64_t row) {
    graph.for_each_in_row(static_cast<int32_t>(row), [&](int32_t column, float value) {
      const int64_t place = starts[column] + atomicAdd(next + column, 1);
      columns[place] = static_cast<int32_t>(row);
      values[place] = value;
    });
  });
  return result;
}

template <typename T>
int faults_of(const Matrix<T>& matrix, int64_t count) {
  const Buffer<int> all(1, 0);
  int* found = all.data();
  for_each_index(matrix.size, [=] __device__(int64_t row) {
    const int64_t begin = matrix.starts[row], end = matrix.starts[row + 1];
    int faults = 0;
    if (begin < 0 || begin > end || end > count || (row == 0 && begin != 0)) {
      faults = kBrokenIndices;
    } else {
      for (int64_t e = begin; e < end; ++e) {
        if (matrix.columns[e] < 0 || matrix.columns[e] >= matrix.size) faults |= kBrokenIndices;
        if (e > begin && matrix.columns[e] <= matrix.columns[e - 1]) faults |= kUnsorted;
        if (!is_finite(matrix.values[e])) faults |= kInfinite;
        if (matrix.values[e] < 0) faults |= kNegative;
      }
    }
    if (faults) atomicOr(found, faults);
  });
  return all.read(0);
}

template int faults_of(const Matrix<float>&, int64_t);
template int faults_of(const Matrix<double>&, int64_t);

bool is_symmetric_on_gpu(const Graph& graph, bool with_weights) {
  const Buffer<Counter> balance(1, 0);
  Counter* sum = balance.data();
  for_each_index(graph.size, [=] __device__(int64_t node) {
    atomicAdd(sum, Counter{imbalance(graph, static_cast<int32_t>(node), with_weights)});
  });
  return balance.read(0) == 0;
}

}  // namespace wildmatch
