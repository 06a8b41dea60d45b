// Sparse matrices that the processor builds and checks.
#pragma once

#include <stdexcept>
#include <vector>

#include "common/parallel.h"
#include "graph/matrix.h"

namespace wildmatch {

struct Sparse {
  std::vector<int64_t> starts{0};
  std::vector<int32_t> columns;
  std::vector<float> values;

  int32_t size() const { return static_cast<int32_t>(starts.size() - 1); }
  Graph view() const { return {size(), starts.data(), columns.data(), values.data()}; }
};

class ScratchOwner {
 public:
  Scratch with_room(int64_t room) {
    room = std::max<int64_t>(room, 1);
    if (entries_.size() < static_cast<size_t>(room)) {
      entries_.resize(room);
      numbers_.resize(room * kNumbersPerEntry);
    }
    return {entries_.data(), numbers_.data(), room};
  }

 private:
  std::vector<Entry> entries_;
  std::vector<int32_t> numbers_;
};

// Calls task(begin, end) on ranges of `step` that together cover 0 to `size`.
void for_ranges(int32_t size, int32_t step, const Workers& workers,
                const std::function<void(int32_t, int32_t)>& task);

// Calls fill(begin, end, part), which must add those rows to `part`, and joins the parts.
Sparse build_parts(int32_t size, const Workers& workers,
                   const std::function<void(int32_t, int32_t, Sparse&)>& fill);

template <typename Stage>
Sparse build_rows(int32_t size, const Stage& stage, const Workers& workers) {
  return build_parts(size, workers, [&](int32_t begin, int32_t end, Sparse& part) {
    ScratchOwner owner;
    for (int32_t row = begin; row < end; ++row) {
      const Scratch scratch = owner.with_room(stage.room(row));
      const int64_t length = stage(row, scratch);
      if (length == kNotFinite) throw std::invalid_argument("there is a NaN or an infinity");
      for (int64_t i = 0; i < length; ++i) {
        part.columns.push_back(scratch.entries[i].column);
        part.values.push_back(static_cast<float>(scratch.entries[i].value));
      }
      part.starts.push_back(static_cast<int64_t>(part.columns.size()));
    }
  });
}

Sparse transposed(const Sparse& matrix);

// Throws std::invalid_argument unless every index can be followed safely.
void check_indices(int32_t size, const int64_t* starts, const int32_t* columns, int64_t count);

bool is_symmetric(const Graph& graph, bool with_weights, const Workers& workers);

}  // namespace wildmatch
