#include <immintrin.h>

#include "common/shared.h"
#include "network/layers_loops.h"

namespace wildmatch {
namespace {

constexpr int kLanes = 8;
constexpr int kRows = 3, kVectors = 4;  // 12 sums, a broadcast, a product and ones: 15 registers.

// With the intrinsics, GCC 12 copies most sums to another register and back at each step.
__m256i add_products(__m256i sums, __m256i levels, const int8_t* weights) {
  const __m256i ones = _mm256_set1_epi16(1);
  const auto* vector = reinterpret_cast<const __m256i*>(weights);
#if defined(__GNUC__) && !defined(__clang__)
  __m256i products;
  asm volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
               : "+x"(sums), "=&x"(products)
               : "x"(levels), "m"(*reinterpret_cast<const __m256i_u*>(vector)), "x"(ones));
  return sums;
#else
  const __m256i products = _mm256_maddubs_epi16(levels, _mm256_loadu_si256(vector));
  return _mm256_add_epi32(sums, _mm256_madd_epi16(products, ones));
#endif
}

void multiply_part(const uint8_t* rows, const int8_t* panel, int64_t width, int32_t* tile) {
  __m256i sums[kRows][kVectors];
  WILDMATCH_UNROLL
  for (int r = 0; r < kRows; ++r) {
    WILDMATCH_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = _mm256_setzero_si256();
  }
  for (int64_t input = 0; input < width; input += 4, panel += 4 * kPanelWidth) {
    WILDMATCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const __m256i levels = _mm256_set1_epi32(quad_at(rows + r * width + input));
      WILDMATCH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = add_products(sums[r][v], levels, panel + 4 * v * kLanes);
      }
    }
  }
  WILDMATCH_UNROLL
  for (int r = 0; r < kRows; ++r) {
    WILDMATCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(tile + r * kPanelWidth) + v, sums[r][v]);
    }
  }
}

struct Tile {
  static constexpr int kShift = 0;

  static void multiply(const uint8_t* rows, const int8_t* panel, int64_t width, TileSums& tile) {
    for (int first = 0; first < kPanelWidth; first += kVectors * kLanes) {
      for (int top = 0; top < kTileRows; top += kRows) {
        multiply_part(rows + top * width, panel + 4 * first, width, &tile[top][first]);
      }
    }
  }
};

}  // namespace

const LayerKernel kAvx2Layers = kernel_around<Tile>();

}  // namespace wildmatch
