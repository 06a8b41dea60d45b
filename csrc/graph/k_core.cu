#include "graph/gpu_sparse.cuh"

namespace wildmatch {

Buffer<bool> k_core_on_gpu(const Graph& graph, int32_t k) {
  const Buffer<bool> flags(graph.size);
  const Buffer<int32_t> degrees(graph.size), links(graph.size);
  bool* in_core = flags.data();
  int32_t *degree = degrees.data(), *below = links.data();
  for_each_index(graph.size, [=] __device__(int64_t node) {
    int32_t count = 0;
    graph.for_each_edge(static_cast<int32_t>(node), [&](int32_t, float) { ++count; });
    degree[node] = count;
    in_core[node] = count >= k;
  });
  // Whoever takes a node under k removes it. That happens once, so one link a node gives every
  // thread its stack, and the longest chain of removals needs no further launch.
  for_each_index(graph.size, [=] __device__(int64_t first) {
    if (in_core[first]) return;
    below[first] = -1;
    for (auto top = static_cast<int32_t>(first); top >= 0;) {
      const int32_t node = top;
      top = below[node];
      graph.for_each_edge(node, [&](int32_t other, float) {
        if (atomicAdd(degree + other, -1) != k) return;
        below[other] = top;
        top = other;
      });
    }
  });
  for_each_index(graph.size, [=] __device__(int64_t node) { in_core[node] = degree[node] >= k; });
  return flags;
}

}  // namespace wildmatch
