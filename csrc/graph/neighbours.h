// The graph of edges that reach `threshold`, and are among the `neighbours` strongest of both their
// ends (0 for no limit). An edge weighs the mean of its two entries, so the result is symmetric.
#pragma once

#include "graph/matrix.h"

namespace wildmatch {

// One entry a row: the weakest edge that the node allows.
struct WeakestEdges {
  Graph similarity;
  float threshold;
  int32_t neighbours;

  WILDMATCH_SHARED int64_t room(int32_t node) const {
    return neighbours > 0 ? similarity.length(node) : 1;
  }

  WILDMATCH_SHARED int64_t operator()(int32_t node, const Scratch& scratch) const {
    Entry* edges = scratch.entries;
    int64_t count = 0;
    if (neighbours > 0) {
      similarity.for_each_edge(node, [&](int32_t other, float weight) {
        if (weight > 0 && weight >= threshold) edges[count++] = {other, weight};
      });
    }
    edges[0] = count > 0 && count > neighbours ? edges[keep_strongest(edges, count, neighbours) - 1]
                                               : Entry{similarity.size, threshold};
    return 1;
  }
};

struct MutualEdges {
  Graph similarity, weakest;

  WILDMATCH_SHARED int64_t room(int32_t node) const { return similarity.length(node); }

  WILDMATCH_SHARED bool allows(int32_t node, int32_t other, float weight) const {
    return weight > 0 &&
           !Stronger{}({weakest.columns[node], weakest.values[node]}, {other, weight});
  }

  WILDMATCH_SHARED int64_t operator()(int32_t node, const Scratch& scratch) const {
    int64_t count = 0;
    similarity.for_each_edge(node, [&](int32_t other, float weight) {
      if (!allows(node, other, weight)) return;
      const float back = similarity.at(other, node);
      if (allows(other, node, back))
        scratch.entries[count++] = {other, (double{weight} + back) / 2};
    });
    return count;
  }
};

// `machine` is the processor's Workers, or a Gpu.
template <typename Machine>
auto mutual_graph(const Graph& similarity, float threshold, int32_t neighbours,
                  const Machine& machine) {
  const auto weakest =
      build_rows(similarity.size, WeakestEdges{similarity, threshold, neighbours}, machine);
  return build_rows(similarity.size, MutualEdges{similarity, weakest.view()}, machine);
}

}  // namespace wildmatch
