// NEON's dot product takes two signed operands, so the panels' offsets are not needed.
#include <arm_neon.h>

#include "matching/nearest_kernel.h"

namespace wildmatch {
namespace {

constexpr int kLanes = 4;
constexpr int kVectors = 4;
constexpr int kWidth = kLanes * kVectors;
constexpr int kRows = 4;  // 16 sums, 4 gallery vectors, 4 query vectors and 4 maxima.

// One gallery vector holds four quads of dimensions; the instruction picks one as a constant.
template <int kQuad>
void add_products(int32x4_t (&sums)[kRows][kVectors], const int8x16_t (&gallery)[kRows],
                  const int8_t* values) {
  WILDMATCH_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int8x16_t query = vld1q_s8(values + 4 * (kQuad * kWidth + v * kLanes));
    WILDMATCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r][v] = vdotq_laneq_s32(sums[r][v], query, gallery[r], kQuad);
    }
  }
}

void scan_rows(const Panels& query, const Photo& gallery, int first_row, const Maxima& maxima) {
  const int8_t* rows[kRows];
  int32x4_t row_best[kRows];
  for (int r = 0; r < kRows; ++r) {
    rows[r] = gallery_row(gallery, first_row + r, query.dimensions);
    row_best[r] = vdupq_n_s32(INT32_MIN);
  }

  const int8_t* values = query.values;
  for (int first = 0; first < query.padded_count; first += kWidth) {
    int32x4_t sums[kRows][kVectors] = {};
    for (int d = 0; d < query.dimensions; d += 16, values += 16 * kWidth) {
      int8x16_t quads[kRows];
      WILDMATCH_UNROLL
      for (int r = 0; r < kRows; ++r) quads[r] = vld1q_s8(rows[r] + d);
      add_products<0>(sums, quads, values);
      add_products<1>(sums, quads, values);
      add_products<2>(sums, quads, values);
      add_products<3>(sums, quads, values);
    }
    WILDMATCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      int32_t* keys = maxima.of_query + first + v * kLanes;
      int32x4_t best = vld1q_s32(keys);
      WILDMATCH_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const int32x4_t index = vdupq_n_s32(make_key(0, first_row + r));
        best = vmaxq_s32(best, vsliq_n_s32(index, sums[r][v], kIndexBits));
        row_best[r] = vmaxq_s32(row_best[r], sums[r][v]);
      }
      vst1q_s32(keys, best);
    }
  }
  for (int r = 0; r < kRows; ++r) maxima.of_gallery[first_row + r] = vmaxvq_s32(row_best[r]);
}

void find_maxima(const Panels& query, const Photo& gallery, const Maxima& maxima) {
  for (int row = 0; row < gallery.count; row += kRows) scan_rows(query, gallery, row, maxima);
}

}  // namespace

const NearestKernel kNeonKernel = {kWidth, 4, find_maxima};

}  // namespace wildmatch
