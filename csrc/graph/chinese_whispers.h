// Chinese Whispers (Biemann 2006): in each sweep, every node in turn takes the label with the most
// edge weight around it, ties to the smallest. Labels are then numbered by their first node.
// The graph is symmetric, with no negative weight. The threads give the sequential answer.
#pragma once

#include "graph/matrix.h"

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

void chinese_whispers(const Graph& graph, int32_t sweeps, uint64_t seed, int32_t* labels,
                      const Workers& workers);

}  // namespace wildmatch
