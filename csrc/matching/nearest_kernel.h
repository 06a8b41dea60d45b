// What each instruction set implements: the row and column maxima of a pair's similarity matrix,
// reduced tile by tile, so that the matrix is never stored. All return the same integers.
//
// The files that implement it must not use the standard library's templates: the linker could
// keep their copy, built for one instruction set, for the whole program.
#pragma once

#include "common/shared.h"
#include "matching/photo.h"

namespace wildmatch {

// A query's descriptors, rearranged so that one vector holds a few dimensions of many keypoints.
// The last keypoint is repeated to fill the last panel, which changes no maximum.
struct Panels {
  const int8_t* values;    // [panel][dimensions / depth][keypoint in panel][depth]
  const int32_t* offsets;  // -128 x each keypoint's sum: undoes reading the gallery as unsigned
  int padded_count;
  int dimensions;
};

struct Maxima {
  int32_t* of_query;    // Per padded query keypoint, its best key. Starts at INT32_MIN.
  int32_t* of_gallery;  // Per gallery keypoint, its best similarity. Has kMaxTileRows to spare.
};

constexpr int kMaxTileRows = 8;

// The largest key has the highest similarity and, among equals, the lowest gallery index.
constexpr int kIndexBits = 16;
constexpr int kIndexMask = (1 << kIndexBits) - 1;
static constexpr int32_t make_key(int similarity, int index) {
  return similarity * (1 << kIndexBits) + (kIndexMask - index);
}

struct NearestKernel {
  int panel_width;  // Query keypoints in a panel.
  int depth;        // Dimensions of one keypoint that lie together.
  void (*find_maxima)(const Panels& query, const Photo& gallery, const Maxima& maxima);
};

extern const NearestKernel kPortableKernel, kAvx2Kernel, kAvx512VnniKernel, kNeonKernel;

// A tile's rows past the end repeat the last keypoint, and lose each tie to it.
WILDMATCH_SHARED static inline const int8_t* gallery_row(const Photo& gallery, int index,
                                                         int dimensions) {
  return gallery.descriptors + (index < gallery.count ? index : gallery.count - 1) * dimensions;
}

}  // namespace wildmatch
