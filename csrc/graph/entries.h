// The entries of one row while it is worked out, in memory that the caller provides.
#pragma once

#include "common/sorting.h"

namespace wildmatch {

struct Entry {
  int32_t column;
  double value;
};

// Ties go to the lower column.
struct Stronger {
  WILDMATCH_SHARED bool operator()(const Entry& a, const Entry& b) const {
    return a.value > b.value || (a.value == b.value && a.column < b.column);
  }
};

struct Ascending {
  WILDMATCH_SHARED bool operator()(int32_t a, int32_t b) const { return a < b; }
  WILDMATCH_SHARED bool operator()(const Entry& a, const Entry& b) const {
    return a.column < b.column;
  }
};

// Returns how many are left.
WILDMATCH_SHARED inline int64_t keep_strongest(Entry* entries, int64_t count, int64_t most) {
  if (count <= most) return count;
  select_first(entries, count, most, Stronger{});
  return most;
}

constexpr int kNumbersPerEntry = 4;

struct Scratch {
  Entry* entries;
  int32_t* numbers;
  int64_t room;  // In entries; at least 1.
};

// Sums per column, as the scratch's entries. Their hash table grows with them, so it stays in the
// cache however many there might have been.
class Tally {
 public:
  WILDMATCH_SHARED explicit Tally(const Scratch& scratch)
      : entries_(scratch.entries), slots_(scratch.numbers) {
    while (bits_ < 8 && (int64_t{1} << bits_) < 2 * scratch.room) ++bits_;
    rebuild();
  }

  WILDMATCH_SHARED double& operator[](int32_t column) {
    int32_t* slot = find(column);
    if (*slot >= 0) return entries_[*slot].value;
    if (2 * count_ == int64_t{1} << bits_) {
      ++bits_;
      rebuild();
      slot = find(column);
    }
    *slot = static_cast<int32_t>(count_);
    entries_[count_] = {column, 0};
    return entries_[count_++].value;
  }

  WILDMATCH_SHARED int64_t size() const { return count_; }

 private:
  WILDMATCH_SHARED int32_t* find(int32_t column) const {
    const uint64_t mask = (uint64_t{1} << bits_) - 1;
    uint64_t slot = (static_cast<uint64_t>(column) * 0x9e3779b97f4a7c15u) >> (64 - bits_);
    while (slots_[slot] >= 0 && entries_[slots_[slot]].column != column) slot = (slot + 1) & mask;
    return slots_ + slot;
  }

  WILDMATCH_SHARED void rebuild() {
    const int64_t slots = int64_t{1} << bits_;
    for (int64_t slot = 0; slot < slots; ++slot) slots_[slot] = -1;
    for (int32_t i = 0; i < count_; ++i) *find(entries_[i].column) = i;
  }

  Entry* entries_;
  int32_t* slots_;
  int64_t count_ = 0;
  int bits_ = 1;
};

}  // namespace wildmatch
