// Scores every query against its candidates. Results do not depend on the number of threads.
#pragma once

#include <vector>

#include "common/parallel.h"
#include "matching/nearest_kernel.h"

namespace wildmatch {

enum class Method { kMutual, kSupport };

struct Pairs {
  std::vector<Photo> queries, gallery;
  int dimensions;             // A multiple of kDimensionStep, up to kMaxDimensions.
  const int64_t* candidates;  // queries x width gallery indices; negative for none
  int64_t width;
  const int64_t* groups;  // One per gallery photo.
};

// The scores of each query's first `width` candidates, as if there were no others.
struct Budget {
  int64_t width;
  float* scores;  // queries x width, zeroed
};

// One term of a pair's support score.
struct Correspondence {
  int64_t pair;  // query x width + position
  int32_t query_keypoint, gallery_keypoint;
  float score;
};

// Both throw std::invalid_argument or std::out_of_range for input that they cannot read safely.
void score_pairs(const Pairs& pairs, Method method, const std::vector<Budget>& budgets,
                 const NearestKernel& kernel, const Workers& workers);

// The terms above zero, in the order of pairs and then of query keypoints.
std::vector<Correspondence> find_correspondences(const Pairs& pairs, const NearestKernel& kernel,
                                                 const Workers& workers);

}  // namespace wildmatch
