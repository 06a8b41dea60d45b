// Sparse matrices that the GPU builds, with a thread to a row.
#pragma once

#include "cuda/launch.cuh"
#include "graph/gpu_graph.h"

namespace wildmatch {

constexpr size_t kScratchBytesPerEntry = sizeof(Entry) + kNumbersPerEntry * sizeof(int32_t);

// Only one of them works. A warp's lanes wait for each other at every branch, and rows take
// different ones, so a warp finishes sooner with a few rows than with 32.
constexpr int kLanesPerRow = 8;

// Scratch for many rows at once.
struct ScratchPool {
  Entry* entries;
  int32_t* numbers;

  __device__ Scratch part(int64_t begin, int64_t end) const {
    return {entries + begin, numbers + begin * kNumbersPerEntry, end - begin};
  }
};

struct RowsInScratch {
  int32_t first, count;
  const int64_t* offsets;  // Per row of the matrix, where its room would start in one long scratch.
  const int64_t* lengths;  // Per row of the matrix.
  ScratchPool pool;
};

// Only the columns and values.
GpuSparse gathered(const RowsInScratch& rows);
GpuSparse joined(const std::vector<GpuSparse>& parts, const Buffer<int64_t>& lengths);
GpuSparse transposed(const GpuSparse& matrix);  // Its columns come in any order.

// Takes as many rows at a time as there is scratch for.
template <typename Stage>
GpuSparse build_rows(int32_t size, const Stage& stage, const Gpu&) {
  const Buffer<int64_t> offsets(size + 1, 0), lengths(size + 1, 0);
  const Buffer<int> not_finite(1, 0);
  int64_t *offset = offsets.data(), *length = lengths.data();
  int* fault = not_finite.data();
  for_each_index(size, [=] __device__(int64_t row) {
    offset[row] = std::max<int64_t>(stage.room(static_cast<int32_t>(row)), 1);
  });
  sum_those_before(offset, size + 1);
  std::vector<int64_t> ends(size + 1);
  copy_bytes(ends.data(), offset, ends.size() * sizeof(int64_t));

  const size_t bytes = std::min<size_t>(free_gpu_bytes() / 4, size_t{1} << 32);
  int64_t room = std::min<int64_t>(bytes / kScratchBytesPerEntry, ends.back());
  for (int32_t row = 0; row < size; ++row) room = std::max(room, ends[row + 1] - ends[row]);
  std::vector<GpuSparse> parts;
  {
    const Buffer<Entry> entries(room);
    const Buffer<int32_t> numbers(room * kNumbersPerEntry);
    const ScratchPool pool{entries.data(), numbers.data()};
    for (int32_t first = 0, end = 0; first < size; first = end) {
      while (end < size && ends[end + 1] - ends[first] <= room) ++end;
      for_each_index(int64_t{end - first} * kLanesPerRow, [=] __device__(int64_t lane) {
        if (lane % kLanesPerRow) return;
        const auto row = static_cast<int32_t>(first + lane / kLanesPerRow);
        const int64_t base = offset[first];
        length[row] = stage(row, pool.part(offset[row] - base, offset[row + 1] - base));
        if (length[row] == kNotFinite) *fault = 1;
      });
      if (not_finite.read(0)) throw std::invalid_argument("there is a NaN or an infinity");
      parts.push_back(gathered({first, end - first, offset, length, pool}));
    }
  }
  return joined(parts, lengths);
}

}  // namespace wildmatch
