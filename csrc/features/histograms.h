// The histograms of gradient orientations that SIFT descriptors are made of (Lowe 2004).
// Each pixel gives its squared gradient to the two nearest of eight orientations. The votes are
// summed in blocks of 2 x 2 pixels, blurred, and read between the blocks by linear interpolation.
#pragma once

#include "features/picture.h"

namespace wildmatch {

constexpr int kOrientations = 8;

// `places` is count x 2, in blocks, and `histograms` count x kOrientations. `taps` is the blur, of
// an odd length. The picture's sides are even, and there are no votes beyond them.
void orientation_histograms(const Picture& picture, const float* taps, int64_t tap_count,
                            const float* places, int64_t count, float* histograms);

}  // namespace wildmatch
