// nearest.h on int8 tensor cores, with a block to a pair. A warp keeps some query keypoints in its
// registers and passes over the candidate's, 8 at a time, reducing each tile as it is made.
#include <algorithm>

#include "matching/gpu_batch.cuh"
#include "matching/nearest_kernel.h"

namespace wildmatch {
namespace {

constexpr int kWarps = 8;
constexpr int kChunk = 64;  // The dimensions that four lanes read at once.

// 8 x 16 by 16 x 8. A lane gives 4 dimensions of row and of column lane / 4, and gets that row's
// sums for columns 2 (lane % 4) and the next.
[[maybe_unused]] __device__ void multiply_8x8(int& left, int& right, int row, int column) {
#if defined(__CUDACC__)
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(left), "+r"(right)
               : "r"(row), "r"(column));
#else
  on_host::mma_m8n8k16(left, right, row, column);
#endif
}

// The same for two tiles of rows, and twice the dimensions. Turing has only the smaller one.
__device__ void multiply_16x8(int (&sums)[4], int2 upper, int2 lower, int2 column) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
#else
  multiply_8x8(sums[0], sums[1], upper.x, column.x);
  multiply_8x8(sums[2], sums[3], lower.x, column.x);
  multiply_8x8(sums[0], sums[1], upper.y, column.y);
  multiply_8x8(sums[2], sums[3], lower.y, column.y);
#endif
}

// Both sides give their dimensions to the tensor cores in one order, so any order will do, and a
// lane can read 16 that lie together.
template <int kChunks>
__device__ void load(int4 (&parts)[kChunks], const Photo& photo, int keypoint, int dimensions) {
  const int8_t* descriptor = gallery_row(photo, keypoint, dimensions);
  WILDMATCH_UNROLL
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const int first = chunk * kChunk + static_cast<int>(threadIdx.x % 4) * kDimensionStep;
    parts[chunk] =
        first < dimensions ? __ldg(reinterpret_cast<const int4*>(descriptor + first)) : int4{};
  }
}

__device__ int most_among_lanes(int value, int nearest, int farthest) {
  WILDMATCH_UNROLL
  for (int apart = nearest; apart <= farthest; apart *= 2) {
    value = std::max(value, __shfl_xor_sync(kAllLanes, value, apart));
  }
  return value;
}

// One warp's kRows x 8 query keypoints from `first`, against all of the candidate's.
template <int kChunks, int kRows>
__device__ void find_maxima(const Photo& query, int first, const Photo& photo, int dimensions,
                            int16_t* similarity, int16_t* partner, int32_t* of_gallery) {
  const int line = threadIdx.x % kWarp / 4, member = threadIdx.x % 4;
  int4 rows[kRows][kChunks];
  int32_t best[kRows];
  WILDMATCH_UNROLL
  for (int r = 0; r < kRows; ++r) {
    load(rows[r], query, first + 8 * r + line, dimensions);
    best[r] = INT32_MIN;
  }
  for (int tile = 0; tile < photo.count; tile += 8) {
    int4 column[kChunks];
    load(column, photo, tile + line, dimensions);
    const int left = tile + 2 * member;
    int of_left = kNoSimilarity, of_right = kNoSimilarity;
    WILDMATCH_UNROLL
    for (int r = 0; r < kRows; r += 2) {
      int sums[4] = {};
      WILDMATCH_UNROLL
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const int4 upper = rows[r][chunk], lower = rows[r + 1][chunk], theirs = column[chunk];
        multiply_16x8(sums, {upper.x, upper.y}, {lower.x, lower.y}, {theirs.x, theirs.y});
        multiply_16x8(sums, {upper.z, upper.w}, {lower.z, lower.w}, {theirs.z, theirs.w});
      }
      best[r] = std::max(best[r], std::max(make_key(sums[0], left), make_key(sums[1], left + 1)));
      best[r + 1] =
          std::max(best[r + 1], std::max(make_key(sums[2], left), make_key(sums[3], left + 1)));
      of_left = std::max(of_left, std::max(sums[0], sums[2]));
      of_right = std::max(of_right, std::max(sums[1], sums[3]));
    }
    // Even lines carry the left column on, and odd ones the right.
    const bool is_right = line % 2;
    const int handed = __shfl_xor_sync(kAllLanes, is_right ? of_left : of_right, 4);
    const int most = most_among_lanes(std::max(is_right ? of_right : of_left, handed), 8, 16);
    if (line < 2 && left + line < photo.count) {
      atomicMax(of_gallery + left + line, make_key(most, kIndexMask));
    }
  }
  WILDMATCH_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const int key = most_among_lanes(best[r], 1, 2), i = first + 8 * r + line;
    if (member != 0 || i >= query.count) continue;
    similarity[i] = static_cast<int16_t>(key >> kIndexBits);
    partner[i] = static_cast<int16_t>(std::min(kIndexMask - (key & kIndexMask), photo.count - 1));
  }
}

template <int kChunks>
__global__ void __launch_bounds__(kWarps* kWarp, 2) find_nearest(PairBatch batch) {
  constexpr int kRows = kChunks <= 2 ? 8 : 4, kThreads = kWarps * kWarp;
  const int64_t pair = blockIdx.x, index = batch.candidates[pair];
  if (index < 0) return;
  const Photo query = batch.queries[pair / batch.width], photo = batch.gallery[index];
  int16_t* similarity = batch.similarity + pair * batch.stride;
  int16_t* partner = batch.partner + pair * batch.stride;
  const int thread = threadIdx.x;
  if (photo.count == 0) {
    for (int i = thread; i < query.count; i += kThreads) {
      similarity[i] = kNoSimilarity;
      partner[i] = kNoPartner;
    }
    return;
  }

  int32_t* of_gallery = shared_memory<int32_t>();
  for (int j = thread; j < photo.count; j += kThreads) of_gallery[j] = INT32_MIN;
  __syncthreads();
  for (int first = thread / kWarp * 8 * kRows; first < query.count; first += kWarps * 8 * kRows) {
    find_maxima<kChunks, kRows>(query, first, photo, batch.dimensions, similarity, partner,
                                of_gallery);
  }
  __syncthreads();
  // A claim beats a column's maximum only if it equals it, and then the first keypoint's wins.
  for (int i = thread; i < query.count; i += kThreads) {
    atomicMax(of_gallery + partner[i], make_key(similarity[i], i));
  }
  __syncthreads();
  for (int i = thread; i < query.count; i += kThreads) {
    if (of_gallery[partner[i]] != make_key(similarity[i], i)) partner[i] = kNoPartner;
  }
}

}  // namespace

void find_nearest_on_gpu(const PairBatch& batch, int most_gallery_keypoints) {
  const auto kernel = batch.dimensions <= kChunk       ? &find_nearest<1>
                      : batch.dimensions <= 2 * kChunk ? &find_nearest<2>
                                                       : &find_nearest<kMaxDimensions / kChunk>;
  launch(kernel, batch.count * batch.width, kWarps * kWarp,
         most_gallery_keypoints * sizeof(int32_t), batch);
}

}  // namespace wildmatch
