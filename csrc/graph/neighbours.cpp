#include "graph/neighbours.h"

namespace wildmatch {

Sparse mutual_graph(const Graph& similarity, float threshold, int32_t neighbours,
                    const Workers& workers) {
  std::vector<Entry> weakest(similarity.size, {similarity.size, threshold});
  const auto is_kept = [&](int32_t node, int32_t other, float weight) {
    return weight > 0 && !stronger(weakest[node], Entry{other, weight});
  };
  for_ranges(neighbours > 0 ? similarity.size : 0, 1024, workers, [&](int32_t begin, int32_t end) {
    std::vector<Entry> edges;
    for (int32_t node = begin; node < end; ++node) {
      edges.clear();
      similarity.for_each_edge(node, [&](int32_t other, float weight) {
        if (is_kept(node, other, weight)) edges.push_back({other, weight});
      });
      if (edges.size() <= static_cast<size_t>(neighbours)) continue;
      keep_strongest(edges, neighbours);
      weakest[node] = edges.back();
    }
  });
  return build_rows(similarity.size, workers, [&](int32_t begin, int32_t end, Sparse& part) {
    std::vector<Entry> edges;
    for (int32_t node = begin; node < end; ++node) {
      edges.clear();
      similarity.for_each_edge(node, [&](int32_t other, float weight) {
        if (!is_kept(node, other, weight)) return;
        const float back = similarity.at(other, node);
        if (is_kept(other, node, back)) edges.push_back({other, (double{weight} + back) / 2});
      });
      part.add_row(edges);
    }
  });
}

}  // namespace wildmatch
