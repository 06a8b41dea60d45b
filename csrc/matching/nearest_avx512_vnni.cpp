#include "common/avx512_vnni.h"
#include "matching/nearest_kernel.h"

namespace wildmatch {
namespace {

constexpr int kVectors = 4;
constexpr int kWidth = kLanes * kVectors;
constexpr int kRows = 6;  // 24 sums, 4 query vectors and a broadcast, of 32 registers.
constexpr int kQuadsPerRow = kMaxDimensions / 4;

void copy_unsigned(const int8_t* row, int dimensions, int32_t* quads) {
  for (int d = 0; d < dimensions; d += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(row + d));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(quads + d / 4),
                     _mm_xor_si128(bytes, _mm_set1_epi8(-128)));
  }
}

int32_t largest_lane(__m512i values) {
  int32_t lanes[kLanes];
  _mm512_storeu_si512(lanes, values);
  int32_t best = lanes[0];
  for (const int32_t lane : lanes) best = lane > best ? lane : best;
  return best;
}

void scan_rows(const Panels& query, const int32_t* quads, int first_row, const Maxima& maxima) {
  __m512i row_best[kRows];
  for (int r = 0; r < kRows; ++r) row_best[r] = _mm512_set1_epi32(INT32_MIN);

  const int8_t* values = query.values;
  for (int first = 0; first < query.padded_count; first += kWidth) {
    __m512i sums[kRows][kVectors];
    WILDMATCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      WILDMATCH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = _mm512_loadu_si512(query.offsets + first + v * kLanes);
      }
    }
    for (int quad = 0; quad < query.dimensions / 4; ++quad, values += 4 * kWidth) {
      WILDMATCH_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const __m512i gallery = _mm512_set1_epi32(quads[r * kQuadsPerRow + quad]);
        WILDMATCH_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] =
              add_products(sums[r][v], gallery, _mm512_loadu_si512(values + 4 * v * kLanes));
        }
      }
    }
    WILDMATCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      int32_t* keys = maxima.of_query + first + v * kLanes;
      __m512i best = _mm512_loadu_si512(keys);
      WILDMATCH_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const __m512i index = _mm512_set1_epi32(make_key(0, first_row + r));
        const __m512i key = _mm512_or_si512(_mm512_slli_epi32(sums[r][v], kIndexBits), index);
        best = _mm512_max_epi32(best, key);
        row_best[r] = _mm512_max_epi32(row_best[r], sums[r][v]);
      }
      _mm512_storeu_si512(keys, best);
    }
  }
  for (int r = 0; r < kRows; ++r) maxima.of_gallery[first_row + r] = largest_lane(row_best[r]);
}

void find_maxima(const Panels& query, const Photo& gallery, const Maxima& maxima) {
  for (int row = 0; row < gallery.count; row += kRows) {
    alignas(64) int32_t quads[kRows * kQuadsPerRow];
    for (int r = 0; r < kRows; ++r) {
      copy_unsigned(gallery_row(gallery, row + r, query.dimensions), query.dimensions,
                    quads + r * kQuadsPerRow);
    }
    scan_rows(query, quads, row, maxima);
  }
}

}  // namespace

const NearestKernel kAvx512VnniKernel = {kWidth, 4, find_maxima};

}  // namespace wildmatch
