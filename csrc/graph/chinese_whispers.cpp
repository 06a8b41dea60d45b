#include "graph/chinese_whispers.h"

#include <numeric>

namespace wildmatch {
namespace {

class Sweeper {
 public:
  Sweeper(const Graph& graph, int32_t* labels, const Workers& workers)
      : graph_(graph), labels_(labels), workers_(workers), stale_(graph.size, true) {
    float heaviest = 0;
    for (int64_t e = 0; e < graph.starts[graph.size]; ++e) {
      heaviest = std::max(heaviest, graph.values[e]);
    }
    scale_ = scale_for(heaviest);
    bits_ = bits_for(graph.size);
  }

  // Returns whether a label changed.
  bool sweep(uint64_t key) {
    const uint64_t turns = uint64_t{1} << bits_, step = std::max<uint64_t>(turns / 128, 1024);
    bool changed = false;
    for (uint64_t first = 0; first < turns; first += step) {
      block_.clear();
      for (uint64_t turn = first; turn < std::min(first + step, turns); ++turn) {
        const uint64_t node = node_at(turn, key, bits_);
        if (node < stale_.size()) block_.push_back(static_cast<int32_t>(node));
      }
      guess();
      changed |= commit();
    }
    return changed;
  }

 private:
  // Works out a block's labels on all threads, as if none of its nodes changed before its turn.
  void guess() {
    guesses_.resize(block_.size());
    const auto count = static_cast<int32_t>(block_.size());
    for_ranges(count, 1024, workers_, [&](int32_t begin, int32_t end) {
      ScratchOwner owner;
      for (int32_t i = begin; i < end; ++i) {
        const int32_t node = block_[i];
        guesses_[i] = stale_[node] ? next_label(node, owner) : labels_[node];
        stale_[node] = false;
      }
    });
  }

  // In order, and works out again the few whose neighbour did change.
  bool commit() {
    bool changed = false;
    for (size_t i = 0; i < block_.size(); ++i) {
      const int32_t node = block_[i];
      const int32_t label = stale_[node] ? next_label(node, owner_) : guesses_[i];
      stale_[node] = false;
      if (label == labels_[node]) continue;
      labels_[node] = label;
      graph_.for_each_edge(node, [&](int32_t other, float) { stale_[other] = true; });
      changed = true;
    }
    return changed;
  }

  int32_t next_label(int32_t node, ScratchOwner& owner) const {
    const auto label_of = [&](int32_t other) { return labels_[other]; };
    return heaviest_label(graph_, node, scale_, label_of, owner.with_room(graph_.length(node)));
  }

  const Graph& graph_;
  int32_t* labels_;
  const Workers& workers_;
  std::vector<uint8_t> stale_;  // A neighbour has changed since the node's last turn.
  std::vector<int32_t> block_, guesses_;
  ScratchOwner owner_;
  double scale_;
  int bits_;
};

}  // namespace

void chinese_whispers(const Graph& graph, int32_t sweeps, uint64_t seed, int32_t* labels,
                      const Workers& workers) {
  std::iota(labels, labels + graph.size, 0);
  Sweeper sweeper(graph, labels, workers);
  for (int32_t sweep = 0; sweep < sweeps; ++sweep) {
    if (!sweeper.sweep(key_of_sweep(seed, sweep))) break;
  }
  std::vector<int32_t> numbers(graph.size, -1);
  for (int32_t node = 0, count = 0; node < graph.size; ++node) {
    int32_t& number = numbers[labels[node]];
    if (number < 0) number = count++;
    labels[node] = number;
  }
}

}  // namespace wildmatch
