// Re-ranking and the mutual graph are the processor's own stages, run by the GPU's build_rows.
#include "graph/gpu_sparse.cuh"
#include "graph/neighbours.h"

namespace wildmatch {

template <typename T>
GpuSparse rerank_on_gpu(const Matrix<T>& similarity, const Reranking& settings, const Gpu& gpu) {
  return rerank(similarity, settings, gpu);
}

template GpuSparse rerank_on_gpu(const Matrix<float>&, const Reranking&, const Gpu&);
template GpuSparse rerank_on_gpu(const Matrix<double>&, const Reranking&, const Gpu&);

GpuSparse mutual_graph_on_gpu(const Graph& similarity, float threshold, int32_t neighbours,
                              const Gpu& gpu) {
  return mutual_graph(similarity, threshold, neighbours, gpu);
}

}  // namespace wildmatch
