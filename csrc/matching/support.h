// The support score: the sum over mutual matches of weight x the weights of its supporters.
// weight = max(0, similarity - the keypoint's baseline) x both keypoints' own weights, where the
// baseline is its best similarity in the 5th best group (local naive Bayes, as in HotSpotter).
// Two matches support each other if they are near in the query and move alike.
#pragma once

#include <vector>

#include "common/shared.h"
#include "matching/photo.h"

namespace wildmatch {

constexpr int kBaselineRank = 5;
// The baseline where there are too few groups: a similarity that wrong matches typically reach.
constexpr int kFixedBaseline = kDescriptorScale * kDescriptorScale / 2;

constexpr bool has_weight(int similarity, int partner, int baseline) {
  return similarity > baseline && partner != kNoPartner;
}

// A match between keypoint i of the query and keypoint j of the candidate.
struct Term {
  double query_x, query_y, gallery_x, gallery_y, weight;
};

WILDMATCH_SHARED inline Term term_of(const Photo& query, int i, const Photo& gallery, int j,
                                     int margin) {
  const double distinctiveness = margin / double{kDescriptorScale * kDescriptorScale};
  return {query.keypoints[2 * i], query.keypoints[2 * i + 1], gallery.keypoints[2 * j],
          gallery.keypoints[2 * j + 1], distinctiveness * query.weights[i] * gallery.weights[j]};
}

constexpr bool supports(const Term& a, const Term& b) {
  const double dx = b.query_x - a.query_x, dy = b.query_y - a.query_y;
  const double ex = b.gallery_x - a.gallery_x, ey = b.gallery_y - a.gallery_y;
  const double apart = dx * dx + dy * dy;
  const double drift = (ex - dx) * (ex - dx) + (ey - dy) * (ey - dy);
  return (apart >= 6 * 6) & (apart <= 120 * 120) & (drift <= 0.25 * 0.25 * apart + 16);
}

struct Candidate {
  int64_t group;
  const int16_t* similarity;  // Per query keypoint.
};

std::vector<int16_t> baselines(std::vector<Candidate> candidates, int keypoint_count);

struct Match {
  int query_keypoint, gallery_keypoint;
  double weight;
  double support;  // The sum of its supporters' weights.
};

// The mutual matches that have any weight, in the order of the query's keypoints.
std::vector<Match> supported_matches(const Photo& query, const Photo& gallery,
                                     const int16_t* similarity, const int16_t* partner,
                                     const int16_t* baseline);

}  // namespace wildmatch
