// SIFT's keypoints: the peaks of the contrast between two blurs of a picture (Lowe 2004).
// A peak is above `least`, and the highest within `radius` pixels either way; of equals, the first.
// It is placed between the pixels by a parabola through its neighbours.
#pragma once

#include <vector>

#include "features/picture.h"

namespace wildmatch {

struct Peak {
  float x, y, contrast;
};

// In reading order. The picture's outermost pixels are never peaks.
std::vector<Peak> find_peaks(const Picture& contrast, int64_t radius, float least);

}  // namespace wildmatch
