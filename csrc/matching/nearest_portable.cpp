#include "matching/nearest_kernel.h"

namespace wildmatch {
namespace {

constexpr int kWidth = 32;

// The inner loop sums in 16 bits across a panel, which compilers vectorise on any processor.
void find_maxima(const Panels& query, const Photo& gallery, const Maxima& maxima) {
  for (int row = 0; row < gallery.count; ++row) maxima.of_gallery[row] = INT32_MIN;
  for (int first = 0; first < query.padded_count; first += kWidth) {
    int16_t panel[kMaxDimensions * kWidth];
    for (int i = 0; i < query.dimensions * kWidth; ++i) {
      panel[i] = query.values[first * query.dimensions + i];
    }
    int32_t* best_keys = maxima.of_query + first;
    for (int row = 0; row < gallery.count; ++row) {
      const int8_t* descriptor = gallery_row(gallery, row, query.dimensions);
      int16_t sums[kWidth] = {};
      for (int d = 0; d < query.dimensions; ++d) {
        for (int lane = 0; lane < kWidth; ++lane) {
          sums[lane] = static_cast<int16_t>(sums[lane] + descriptor[d] * panel[d * kWidth + lane]);
        }
      }
      int32_t best = maxima.of_gallery[row];
      for (int lane = 0; lane < kWidth; ++lane) {
        const int32_t key = make_key(sums[lane], row);
        best_keys[lane] = key > best_keys[lane] ? key : best_keys[lane];
        best = sums[lane] > best ? sums[lane] : best;
      }
      maxima.of_gallery[row] = best;
    }
  }
}

}  // namespace

const NearestKernel kPortableKernel = {kWidth, 1, find_maxima};

}  // namespace wildmatch
