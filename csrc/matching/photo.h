#pragma once

#include <cstdint>

namespace wildmatch {

// Descriptors are unit vectors times this, rounded to int8. At this scale a dot product fits in
// 16 bits, and AVX2's saturating multiply-add cannot saturate: for two dimensions,
// 128 |q1 + q2| + |g1 q1 + g2 q2| <= 128 (110 sqrt(2) + 1) + 111^2 < 2^15.
constexpr int kDescriptorScale = 110;
constexpr int kDimensionStep = 16;  // Descriptors are padded with zeros to a multiple of this.
constexpr int kMaxDimensions = 256;
constexpr int kMaxKeypoints = 16384;

constexpr int16_t kNoSimilarity = INT16_MIN;
constexpr int16_t kNoPartner = -1;

// A view of one photo's local features.
struct Photo {
  const int8_t* descriptors;  // count x dimensions
  const float* keypoints;     // count x 2, in pixels
  const float* weights;       // count
  int count;
};

}  // namespace wildmatch
