#include "graph/k_core.h"

#include <atomic>

namespace wildmatch {

void k_core(const Graph& graph, int32_t k, bool* in_core, const Workers& workers) {
  constexpr int32_t kNodes = 8192;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  std::vector<std::atomic<int32_t>> degrees(graph.size);
  const auto mark = [&](int32_t node) { in_core[node] = degrees[node].load(kRelaxed) >= k; };
  for_ranges(graph.size, kNodes, workers, [&](int32_t begin, int32_t end) {
    for (int32_t node = begin; node < end; ++node) {
      int32_t degree = 0;
      graph.for_each_edge(node, [&](int32_t, float) { ++degree; });
      degrees[node].store(degree, kRelaxed);
      mark(node);
    }
  });
  // The order of removal does not matter. Whoever takes a node under k removes it.
  for_ranges(graph.size, kNodes, workers, [&](int32_t begin, int32_t end) {
    std::vector<int32_t> removed;
    for (int32_t node = begin; node < end; ++node) {
      if (!in_core[node]) removed.push_back(node);
    }
    for (size_t next = 0; next < removed.size(); ++next) {
      graph.for_each_edge(removed[next], [&](int32_t other, float) {
        if (degrees[other].load(kRelaxed) >= k && degrees[other].fetch_sub(1, kRelaxed) == k) {
          removed.push_back(other);
        }
      });
    }
  });
  for (int32_t node = 0; node < graph.size; ++node) mark(node);
}

}  // namespace wildmatch
