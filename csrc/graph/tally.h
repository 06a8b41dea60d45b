#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace wildmatch {

// Sums per node, in a hash table that stays in the cache however large the graph is.
template <typename T>
class Tally {
 public:
  // Empties it, and makes room for this many different nodes.
  void reset(int64_t most) {
    for (size_t i = 0; i < used_count_; ++i) slots_[used_[i]].node = -1;
    used_count_ = 0;
    for (bits_ = 4; (int64_t{1} << bits_) < 2 * most;) ++bits_;
    if (slots_.size() < size_t{1} << bits_) {
      slots_.assign(size_t{1} << bits_, {-1, 0});
      used_.resize(slots_.size() / 2);
    }
  }

  T& operator[](int32_t node) {
    const size_t mask = (size_t{1} << bits_) - 1;
    size_t slot = (static_cast<uint64_t>(node) * 0x9e3779b97f4a7c15u) >> (64 - bits_);
    for (; slots_[slot].node != node; slot = (slot + 1) & mask) {
      if (slots_[slot].node < 0) {
        slots_[slot] = {node, 0};
        used_[used_count_++] = slot;
        break;
      }
    }
    return slots_[slot].sum;
  }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (size_t i = 0; i < used_count_; ++i) visit(slots_[used_[i]].node, slots_[used_[i]].sum);
  }

 private:
  struct Slot {
    int32_t node;
    T sum;
  };
  std::vector<Slot> slots_;
  std::vector<size_t> used_;
  size_t used_count_ = 0;
  int bits_ = 4;
};

}  // namespace wildmatch
