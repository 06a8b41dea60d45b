#include "features/histograms.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/isa.h"

namespace wildmatch {
namespace {

// From 0 to 8, to within a quarter of a degree. It has no branches, so that its loop is vectorised.
float orientation(float dx, float dy) {
  const float x = std::fabs(dx), y = std::fabs(dy);
  const float ratio = (y - x) / (y + x + 1e-30f);
  const float within_quadrant = 1 + ratio + 0.3476f * ratio * (1 - std::fabs(ratio));
  return 4 - std::copysign(2 + std::copysign(2 - within_quadrant, dx), dy);
}

std::vector<float> votes_of(const Picture& picture) {
  const int64_t width = picture.width, block_row = width / 2 * kOrientations;
  std::vector<float> votes(picture.height / 2 * block_row), angles(width), energies(width);
  for (int64_t y = 1; y + 1 < picture.height; ++y) {
    const float* row = picture.grey + y * width;
    for (int64_t x = 1; x + 1 < width; ++x) {
      const float dx = row[x + 1] - row[x - 1], dy = row[x + width] - row[x - width];
      angles[x] = orientation(dx, dy);
      energies[x] = dx * dx + dy * dy;
    }
    for (int64_t x = 1; x + 1 < width; ++x) {
      if (!(angles[x] >= 0)) continue;  // A NaN has no bin.
      float* bins = votes.data() + y / 2 * block_row + x / 2 * kOrientations;
      const auto lower = static_cast<int>(angles[x]);
      const float upper_share = (angles[x] - static_cast<float>(lower)) * energies[x];
      bins[lower & (kOrientations - 1)] += energies[x] - upper_share;
      bins[(lower + 1) & (kOrientations - 1)] += upper_share;
    }
  }
  return votes;
}

void add_scaled(const float* from, float scale, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

// to[i] is the sum of taps[t] x from[i + t x stride]. A stretch of sums stays in registers.
void filter(const float* from, int64_t stride, const float* taps, int64_t tap_count, int64_t count,
            float* to) {
  constexpr int64_t kStretch = 32;
  int64_t start = 0;
  for (; start + kStretch <= count; start += kStretch) {
    float sums[kStretch] = {};
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      add_scaled(from + tap * stride + start, taps[tap], kStretch, sums);
    }
    std::copy_n(sums, kStretch, to + start);
  }
  std::fill(to + start, to + count, 0.0f);
  for (int64_t tap = 0; tap < tap_count; ++tap) {
    add_scaled(from + tap * stride + start, taps[tap], count - start, to + start);
  }
}

// In place. Each row is kept aside until the rows that need it are done.
void blur(std::vector<float>& votes, int64_t height, const float* taps, int64_t tap_count) {
  const int64_t length = static_cast<int64_t>(votes.size()) / height, radius = tap_count / 2;
  std::vector<float> waiting((radius + 1) * length), padded(length + 2 * radius * kOrientations);
  for (int64_t y = 0; y <= height + radius; ++y) {
    float* slot = &waiting[y % (radius + 1) * length];
    if (y > radius) std::copy_n(slot, length, &votes[(y - radius - 1) * length]);
    if (y >= height) continue;
    const int64_t top = std::max<int64_t>(y - radius, 0), end = std::min(y + radius + 1, height);
    filter(&votes[top * length], length, taps + (top - y + radius), end - top, length,
           &padded[radius * kOrientations]);
    filter(padded.data(), kOrientations, taps, tap_count, length, slot);
  }
}

void sample(const Picture& picture, const float* taps, int64_t tap_count, const float* places,
            int64_t count, float* histograms) {
  const int64_t height = picture.height / 2, width = picture.width / 2;
  std::vector<float> blocks = votes_of(picture);
  blur(blocks, height, taps, tap_count);
  std::fill_n(histograms, count * kOrientations, 0.0f);
  for (int64_t place = 0; place < count; ++place) {
    const float x = places[2 * place], y = places[2 * place + 1];
    if (!(x > -1 && y > -1 && x < static_cast<float>(width) && y < static_cast<float>(height))) {
      continue;
    }
    const auto left = static_cast<int64_t>(std::floor(x)),
               top = static_cast<int64_t>(std::floor(y));
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + 2, height); ++row) {
      for (int64_t at = std::max<int64_t>(left, 0); at < std::min(left + 2, width); ++at) {
        const float share = (1 - std::fabs(x - static_cast<float>(at))) *
                            (1 - std::fabs(y - static_cast<float>(row)));
        add_scaled(&blocks[(row * width + at) * kOrientations], share, kOrientations,
                   histograms + place * kOrientations);
      }
    }
  }
}

#if defined(__x86_64__) && defined(__GNUC__)
// The same sums in the same order, on wider vectors.
template <typename... Arguments>
__attribute__((target("avx2"), flatten)) void sample_with_avx2(const Arguments&... arguments) {
  sample(arguments...);
}
#endif

}  // namespace

void orientation_histograms(const Picture& picture, const float* taps, int64_t tap_count,
                            const float* places, int64_t count, float* histograms) {
#if defined(__x86_64__) && defined(__GNUC__)
  if (has_avx2()) return sample_with_avx2(picture, taps, tap_count, places, count, histograms);
#endif
  sample(picture, taps, tap_count, places, count, histograms);
}

}  // namespace wildmatch
