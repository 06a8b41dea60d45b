// Sums in 16 bits: one multiply and one add for 32 products, where 32-bit sums take a second
// multiply. The sums wrap on the way, and are exact at the end because the total fits.
#include <immintrin.h>

#include "matching/nearest_kernel.h"

namespace wildmatch {
namespace {

constexpr int kLanes = 16;
constexpr int kVectors = 2;
constexpr int kWidth = kLanes * kVectors;
constexpr int kRows = 6;  // 12 sums, 2 query vectors, a broadcast and a product: 16 registers.
constexpr int kPairsPerRow = kMaxDimensions / 2;
constexpr int kBlock = 512;  // Query keypoints whose running maxima are kept in 16 bits.

__m256i load(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
void store(void* to, __m256i value) { _mm256_storeu_si256(static_cast<__m256i*>(to), value); }

// With the intrinsics, GCC 12 copies most sums to another register and back at each step.
__m256i add_products(__m256i sums, __m256i gallery, __m256i query) {
#if defined(__GNUC__) && !defined(__clang__)
  __m256i products;
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
               : "+x"(sums), "=&x"(products)
               : "x"(gallery), "x"(query));
  return sums;
#else
  return _mm256_add_epi16(sums, _mm256_maddubs_epi16(gallery, query));
#endif
}

// Makes a descriptor unsigned and doubles each pair of bytes, since a 32-bit broadcast is a
// plain load while a 16-bit one costs a shuffle.
void expand_row(const int8_t* row, int dimensions, int32_t* pairs) {
  for (int d = 0; d < dimensions; d += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(row + d));
    const __m256i wide = _mm256_cvtepu16_epi32(_mm_xor_si128(bytes, _mm_set1_epi8(-128)));
    store(pairs + d / 2, _mm256_or_si256(wide, _mm256_slli_epi32(wide, 16)));
  }
}

int largest_lane(__m256i values) {
  const __m128i half =
      _mm_max_epi16(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
  // The flip turns the signed maximum into the unsigned minimum, which is one instruction.
  const __m128i flipped = _mm_minpos_epu16(_mm_xor_si128(half, _mm_set1_epi16(0x7fff)));
  return static_cast<int16_t>(_mm_cvtsi128_si32(flipped) ^ 0x7fff);
}

struct Block {
  const int8_t* values;
  int count;
  int dimensions;
  alignas(32) int16_t offsets[kBlock];
  alignas(32) int16_t similarity[kBlock];
  alignas(32) int16_t index[kBlock];
};

void scan_rows(Block& block, const int32_t* pairs, int first_row, int32_t* of_gallery) {
  __m256i row_best[kRows];
  for (int r = 0; r < kRows; ++r) row_best[r] = _mm256_set1_epi16(INT16_MIN);

  const int8_t* values = block.values;
  for (int first = 0; first < block.count; first += kWidth) {
    __m256i sums[kRows][kVectors];
    WILDMATCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      WILDMATCH_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = load(block.offsets + first + v * kLanes);
    }
    for (int pair = 0; pair < block.dimensions / 2; ++pair, values += 2 * kWidth) {
      const __m256i query[kVectors] = {load(values), load(values + 2 * kLanes)};
      WILDMATCH_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const __m256i gallery = _mm256_set1_epi32(pairs[r * kPairsPerRow + pair]);
        WILDMATCH_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = add_products(sums[r][v], gallery, query[v]);
        }
      }
    }
    WILDMATCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      row_best[r] = _mm256_max_epi16(row_best[r], _mm256_max_epi16(sums[r][0], sums[r][1]));
    }
    WILDMATCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int at = first + v * kLanes;
      __m256i best = load(block.similarity + at), index = load(block.index + at);
      WILDMATCH_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const __m256i row = _mm256_set1_epi16(static_cast<int16_t>(first_row + r));
        index = _mm256_blendv_epi8(index, row, _mm256_cmpgt_epi16(sums[r][v], best));
        best = _mm256_max_epi16(best, sums[r][v]);
      }
      store(block.similarity + at, best);
      store(block.index + at, index);
    }
  }
  for (int r = 0; r < kRows; ++r) {
    const int best = largest_lane(row_best[r]);
    if (best > of_gallery[first_row + r]) of_gallery[first_row + r] = best;
  }
}

void find_maxima(const Panels& query, const Photo& gallery, const Maxima& maxima) {
  for (int row = 0; row < gallery.count + kRows; ++row) maxima.of_gallery[row] = INT32_MIN;
  for (int first = 0; first < query.padded_count; first += kBlock) {
    Block block;
    block.values = query.values + first * query.dimensions;
    block.count = query.padded_count - first < kBlock ? query.padded_count - first : kBlock;
    block.dimensions = query.dimensions;
    for (int i = 0; i < block.count; ++i) {
      block.offsets[i] = static_cast<int16_t>(query.offsets[first + i]);
      block.similarity[i] = INT16_MIN;
      block.index[i] = 0;
    }
    for (int row = 0; row < gallery.count; row += kRows) {
      alignas(32) int32_t pairs[kRows * kPairsPerRow];
      for (int r = 0; r < kRows; ++r) {
        expand_row(gallery_row(gallery, row + r, query.dimensions), query.dimensions,
                   pairs + r * kPairsPerRow);
      }
      scan_rows(block, pairs, row, maxima.of_gallery);
    }
    for (int i = 0; i < block.count; ++i) {
      maxima.of_query[first + i] = make_key(block.similarity[i], block.index[i]);
    }
  }
}

}  // namespace

const NearestKernel kAvx2Kernel = {kWidth, 2, find_maxima};

}  // namespace wildmatch
