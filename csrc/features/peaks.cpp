#include "features/peaks.h"

#include <algorithm>

namespace wildmatch {
namespace {

bool is_highest(const Picture& picture, int64_t x, int64_t y, int64_t radius) {
  const float* own = picture.grey + y * picture.width + x;
  const int64_t left = std::max<int64_t>(x - radius, 0), top = std::max<int64_t>(y - radius, 0);
  for (int64_t row = top; row <= std::min(y + radius, picture.height - 1); ++row) {
    for (int64_t at = left; at <= std::min(x + radius, picture.width - 1); ++at) {
      const float* other = picture.grey + row * picture.width + at;
      if (*other > *own || (*other == *own && other < own)) return false;
    }
  }
  return true;
}

float vertex(float before, float own, float after) {
  const float offset = (after - before) / (2 * ((own - before) + (own - after)));
  return offset >= -0.5f && offset <= 0.5f ? offset : 0;  // Not so with an infinity.
}

}  // namespace

std::vector<Peak> find_peaks(const Picture& contrast, int64_t radius, float least) {
  const int64_t width = contrast.width;
  std::vector<Peak> peaks;
  std::vector<int32_t> is_local(width);
  for (int64_t y = 1; y + 1 < contrast.height; ++y) {
    const float* row = contrast.grey + y * width;
    // This has no branches, and leaves few pixels for the loop that has.
    for (int64_t x = 1; x + 1 < width; ++x) {
      is_local[x] = (row[x] > least) & (row[x] > row[x - 1]) & (row[x] >= row[x + 1]) &
                    (row[x] > row[x - width]) & (row[x] >= row[x + width]);
    }
    for (int64_t x = 1; x + 1 < width; ++x) {
      if (!is_local[x] || !is_highest(contrast, x, y, radius)) continue;
      peaks.push_back({static_cast<float>(x) + vertex(row[x - 1], row[x], row[x + 1]),
                       static_cast<float>(y) + vertex(row[x - width], row[x], row[x + width]),
                       row[x]});
    }
  }
  return peaks;
}

}  // namespace wildmatch
