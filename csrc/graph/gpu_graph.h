// The graph kernels on the GPU. All pointers are to its memory, and the results are the
// processor's.
#pragma once

#include "cuda/device.h"
#include "graph/rerank.h"

namespace wildmatch {

struct GpuSparse {
  Buffer<int64_t> starts;
  Buffer<int32_t> columns;
  Buffer<float> values;

  Graph view() const {
    return {static_cast<int32_t>(starts.count - 1), starts.data(), columns.data(), values.data()};
  }
};

enum Fault { kBrokenIndices = 1, kUnsorted = 2, kInfinite = 4, kNegative = 8 };

// Of compressed rows whose arrays have `count` entries. It follows no index before checking it.
template <typename T>
int faults_of(const Matrix<T>& matrix, int64_t count);

bool is_symmetric_on_gpu(const Graph& graph, bool with_weights);

template <typename T>
GpuSparse rerank_on_gpu(const Matrix<T>& similarity, const Reranking& settings, const Gpu& gpu);

GpuSparse mutual_graph_on_gpu(const Graph& similarity, float threshold, int32_t neighbours,
                              const Gpu& gpu);

Buffer<bool> k_core_on_gpu(const Graph& graph, int32_t k);

Buffer<int32_t> chinese_whispers_on_gpu(const Graph& graph, int32_t sweeps, uint64_t seed);

}  // namespace wildmatch
