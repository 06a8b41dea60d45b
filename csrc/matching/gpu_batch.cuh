#pragma once

#include "cuda/launch.cuh"
#include "matching/photo.h"

namespace wildmatch {

// Some queries with their candidates. A pair is numbered query x width + position.
struct PairBatch {
  const Photo *queries, *gallery;
  const int64_t* candidates;
  int64_t count, width;
  int dimensions;
  int stride;                     // The most keypoints in a query.
  int16_t *similarity, *partner;  // Per pair, `stride` of each, as NearestFinder gives them.
};

void find_nearest_on_gpu(const PairBatch& batch, int most_gallery_keypoints);

}  // namespace wildmatch
