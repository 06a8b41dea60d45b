#pragma once

#include <tuple>

#include "bindings/common.h"
#include "matching/score_pairs.h"

namespace wildmatch {

// Segments of descriptors, keypoints and weights; and per photo its segment, start and count.
template <typename Bytes, typename Floats>
using BankOf = std::tuple<std::vector<std::tuple<Bytes, Floats, Floats>>, Array<int64_t>>;

template <typename Bytes, typename Floats>
std::vector<Photo> photos_of(const BankOf<Bytes, Floats>& bank, int dimensions) {
  const auto& [segments, spans] = bank;
  require(dimensions > 0 && dimensions <= kMaxDimensions && dimensions % kDimensionStep == 0,
          "descriptors were not packed by ops.pack");
  for (const auto& [descriptors, keypoints, weights] : segments) {
    require(descriptors.ndim() == 2 && descriptors.shape(1) == dimensions &&
                keypoints.size() == 2 * descriptors.shape(0) &&
                weights.size() == descriptors.shape(0),
            "a bank's arrays do not fit together");
  }
  require(spans.ndim() == 2 && spans.shape(1) == 3, "a bank's spans must be (photos, 3)");
  std::vector<Photo> photos;
  for (py::ssize_t row = 0; row < spans.shape(0); ++row) {
    const int64_t segment = spans.at(row, 0), start = spans.at(row, 1), count = spans.at(row, 2);
    require(segment >= 0 && segment < static_cast<int64_t>(segments.size()), "no such segment");
    const auto& [descriptors, keypoints, weights] = segments[segment];
    require(start >= 0 && count >= 0 && count <= kMaxKeypoints && start <= weights.size() - count,
            "a photo lies outside its bank");
    photos.push_back({descriptors.data() + start * dimensions, keypoints.data() + 2 * start,
                      weights.data() + start, static_cast<int>(count)});
  }
  return photos;
}

template <typename Bank, typename Indices>
Pairs pairs_of(const Bank& queries, const Bank& gallery, int dimensions, const Indices& candidates,
               const Indices& groups) {
  require(candidates.ndim() == 2, "candidates must be (queries, k)");
  Pairs pairs{photos_of(queries, dimensions),
              photos_of(gallery, dimensions),
              dimensions,
              candidates.data(),
              candidates.shape(1),
              groups.data()};
  require(static_cast<size_t>(candidates.shape(0)) == pairs.queries.size() &&
              static_cast<size_t>(groups.size()) == pairs.gallery.size(),
          "candidates or groups do not fit the banks");
  return pairs;
}

}  // namespace wildmatch
