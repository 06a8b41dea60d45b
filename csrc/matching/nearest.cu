// nearest.h on int8 tensor cores, with a block to a pair. A warp keeps some query keypoints in its
// registers and passes over the candidate's, 8 to a tile, reducing each tile as it is made.
#include <algorithm>

#include "matching/gpu_batch.cuh"
#include "matching/nearest_kernel.h"

namespace wildmatch {
namespace {

constexpr int kWarps = 4;
constexpr int kChunk = 64;  // The dimensions that four lanes read at once.

// A warp holds as many bands of 16 query keypoints as its registers have room for.
constexpr int kBand = 16;
constexpr int bands_for(int dimensions) { return dimensions <= 2 * kChunk ? 4 : 3; }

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
__device__ void multiply_16x8(int (&sums)[4], const int (&rows)[4], int2 column) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(column.x), "r"(column.y));
#else
  multiply_8x8(sums[0], sums[1], rows[0], column.x);
  multiply_8x8(sums[2], sums[3], rows[1], column.x);
  multiply_8x8(sums[0], sums[1], rows[2], column.y);
  multiply_8x8(sums[2], sums[3], rows[3], column.y);
#endif
}

__device__ int most_of(int a, int b, int c) { return std::max(a, std::max(b, c)); }

// Both sides give their dimensions to the tensor cores in one order, so any order will do, and a
// lane can read 16 that lie together.
__device__ int first_dimension(int chunk) {
  return chunk * kChunk + static_cast<int>(threadIdx.x % 4) * kDimensionStep;
}

// Two query keypoints, 8 apart, in the order that multiply_16x8 takes. Words are read one by one:
// from wider loads, the compiler would shuffle them into that order again for every product.
template <int kChunks>
__device__ void load_rows(int (&rows)[2 * kChunks][4], const Photo& query, int upper,
                          int dimensions) {
  WILDMATCH_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int8_t* descriptor = gallery_row(query, upper + 8 * half, dimensions);
    WILDMATCH_UNROLL
    for (int word = 0; word < 4 * kChunks; ++word) {
      const int first = first_dimension(word / 4);
      rows[word / 2][half + word % 2 * 2] =
          first < dimensions ? __ldg(reinterpret_cast<const int*>(descriptor + first) + word % 4)
                             : 0;
    }
  }
}

// Past the last dimension the query has zeros, so any values will do.
template <int kChunks>
__device__ void load_column(int4 (&column)[kChunks], const Photo& photo, int keypoint,
                            int dimensions) {
  const int8_t* descriptor = gallery_row(photo, keypoint, dimensions);
  WILDMATCH_UNROLL
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const int first = std::min(first_dimension(chunk), dimensions - kDimensionStep);
    column[chunk] = __ldg(reinterpret_cast<const int4*>(descriptor + first));
  }
}

// Each of a warp's 8 lines has 8 values, and gets the most of all lines' values at its own place.
__device__ int most_across_lines(int (&values)[8]) {
  WILDMATCH_UNROLL
  for (int half = 4; half > 0; half /= 2) {
    const bool keeps_later = threadIdx.x & (4 * half);
    WILDMATCH_UNROLL
    for (int i = 0; i < half; ++i) {
      const int earlier = values[i], later = values[i + half];
      const int handed = __shfl_xor_sync(kAllLanes, keeps_later ? earlier : later, 4 * half);
      values[i] = std::max(keeps_later ? later : earlier, handed);
    }
  }
  return values[0];
}

// One warp's query keypoints from `first`, against all of the candidate's.
template <int kChunks>
__device__ void find_maxima(const Photo& query, int first, const Photo& photo, int dimensions,
                            int16_t* similarity, int16_t* partner, int32_t* of_gallery) {
  constexpr int kBands = bands_for(kChunks * kChunk);
  const int line = threadIdx.x % kWarp / 4, member = threadIdx.x % 4;
  int rows[kBands][2 * kChunks][4];
  int32_t best[2 * kBands];
  WILDMATCH_UNROLL
  for (int band = 0; band < kBands; ++band) {
    load_rows<kChunks>(rows[band], query, first + kBand * band + line, dimensions);
    best[2 * band] = best[2 * band + 1] = INT32_MIN;
  }
  // Each warp starts at another place, and so brings another part into the cache for the rest.
  const int steps = (photo.count + kWarp - 1) / kWarp;
  int step = threadIdx.x / kWarp * steps / (blockDim.x / kWarp);
  for (int done = 0; done < steps; ++done, step = step + 1 < steps ? step + 1 : 0) {
    const int start = kWarp * step;
    int of_columns[8];
    WILDMATCH_UNROLL
    for (int tile = 0; tile < 4; ++tile) {
      int4 column[kChunks];
      load_column(column, photo, start + 8 * tile + line, dimensions);
      const int left = start + 8 * tile + 2 * member;
      int of_left = kNoSimilarity, of_right = kNoSimilarity;
      WILDMATCH_UNROLL
      for (int band = 0; band < kBands; ++band) {
        int sums[4] = {};
        WILDMATCH_UNROLL
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          multiply_16x8(sums, rows[band][2 * chunk], {column[chunk].x, column[chunk].y});
          multiply_16x8(sums, rows[band][2 * chunk + 1], {column[chunk].z, column[chunk].w});
        }
        int32_t &upper = best[2 * band], &lower = best[2 * band + 1];
        upper = most_of(upper, make_key(sums[0], left), make_key(sums[1], left + 1));
        lower = most_of(lower, make_key(sums[2], left), make_key(sums[3], left + 1));
        of_left = most_of(of_left, sums[0], sums[2]);
        of_right = most_of(of_right, sums[1], sums[3]);
      }
      of_columns[2 * tile] = of_left, of_columns[2 * tile + 1] = of_right;
    }
    const int most = most_across_lines(of_columns);
    const int column = start + 8 * (line / 2) + 2 * member + line % 2;
    if (column < photo.count) atomicMax(of_gallery + column, make_key(most, kIndexMask));
  }
  WILDMATCH_UNROLL
  for (int r = 0; r < 2 * kBands; ++r) {
    int key = std::max(best[r], __shfl_xor_sync(kAllLanes, best[r], 1));
    key = std::max(key, __shfl_xor_sync(kAllLanes, key, 2));
    const int i = first + 8 * r + line;
    if (member != 0 || i >= query.count) continue;
    similarity[i] = static_cast<int16_t>(key >> kIndexBits);
    partner[i] = static_cast<int16_t>(std::min(kIndexMask - (key & kIndexMask), photo.count - 1));
  }
}

template <int kChunks>
__global__ void __launch_bounds__(kWarps* kWarp, 2) find_nearest(PairBatch batch) {
  constexpr int kRows = kBand * bands_for(kChunks * kChunk);
  const int64_t pair = blockIdx.x, index = batch.candidates[pair];
  if (index < 0) return;
  const Photo query = batch.queries[pair / batch.width], photo = batch.gallery[index];
  int16_t* similarity = batch.similarity + pair * batch.stride;
  int16_t* partner = batch.partner + pair * batch.stride;
  const int thread = threadIdx.x, threads = blockDim.x;
  if (photo.count == 0) {
    for (int i = thread; i < query.count; i += threads) {
      similarity[i] = kNoSimilarity;
      partner[i] = kNoPartner;
    }
    return;
  }

  int32_t* of_gallery = shared_memory<int32_t>();
  for (int j = thread; j < photo.count; j += threads) of_gallery[j] = INT32_MIN;
  __syncthreads();
  for (int first = thread / kWarp * kRows; first < query.count; first += threads / kWarp * kRows) {
    find_maxima<kChunks>(query, first, photo, batch.dimensions, similarity, partner, of_gallery);
  }
  __syncthreads();
  // A claim beats a column's maximum only if it equals it, and then the first keypoint's wins.
  for (int i = thread; i < query.count; i += threads) {
    atomicMax(of_gallery + partner[i], make_key(similarity[i], i));
  }
  __syncthreads();
  for (int i = thread; i < query.count; i += threads) {
    if (of_gallery[partner[i]] != make_key(similarity[i], i)) partner[i] = kNoPartner;
  }
}

}  // namespace

void find_nearest_on_gpu(const PairBatch& batch, int most_gallery_keypoints) {
  const auto kernel = batch.dimensions <= kChunk       ? &find_nearest<1>
                      : batch.dimensions <= 2 * kChunk ? &find_nearest<2>
                                                       : &find_nearest<kMaxDimensions / kChunk>;
  const int rows = kBand * bands_for(batch.dimensions);
  const int warps = std::min(kWarps, (batch.stride + rows - 1) / rows);
  launch(kernel, batch.count * batch.width, warps * kWarp, most_gallery_keypoints * sizeof(int32_t),
         batch);
}

}  // namespace wildmatch
