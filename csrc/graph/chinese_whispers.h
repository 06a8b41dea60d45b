// Chinese Whispers (Biemann 2006): in each sweep, every node in turn takes the label with the most
// edge weight around it, ties to the smallest. Labels are then numbered by their first node.
// The graph is symmetric, with no negative weight. The threads give the sequential answer.
#pragma once

#include <cmath>

#include "graph/sparse.h"

namespace wildmatch {

// A sweep's order: a hash that permutes the numbers of `bits` bits. Those past the graph are
// skipped.
constexpr uint64_t node_at(uint64_t turn, uint64_t key, int bits) {
  for (int round = 0; round < 3; ++round) {
    turn = (turn * 0x9e3779b97f4a7c15u + (key >> (16 * round))) & ((uint64_t{1} << bits) - 1);
    turn ^= turn >> (bits / 2 + 1);
  }
  return turn;
}

constexpr int bits_for(int32_t size) {
  int bits = 0;
  while ((int64_t{1} << bits) < size) ++bits;
  return bits;
}

constexpr uint64_t key_of_sweep(uint64_t seed, int32_t sweep) { return mix(mix(seed) + sweep + 1); }

// Weights are summed as whole numbers of up to 31 bits, so that their order cannot matter.
inline double scale_for(float heaviest) {
  int exponent = 0;
  std::frexp(heaviest, &exponent);
  return std::ldexp(1.0, 31 - exponent);
}

// The scratch needs room for the node's edges.
template <typename LabelOf>
WILDMATCH_SHARED int32_t heaviest_label(const Graph& graph, int32_t node, double scale,
                                        const LabelOf& label_of, const Scratch& scratch) {
  Tally tally(scratch);
  graph.for_each_edge(node, [&](int32_t other, float weight) {
    tally[label_of(other)] += std::max<int64_t>(1, static_cast<int64_t>(weight * scale));
  });
  Entry best{label_of(node), 0};
  for (int64_t i = 0; i < tally.size(); ++i) {
    if (Stronger{}(scratch.entries[i], best)) best = scratch.entries[i];
  }
  return best.column;
}

void chinese_whispers(const Graph& graph, int32_t sweeps, uint64_t seed, int32_t* labels,
                      const Workers& workers);

}  // namespace wildmatch
