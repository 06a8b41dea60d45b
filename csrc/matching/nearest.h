// Mutual nearest neighbours between a query's descriptors and a gallery photo's.
// Query keypoint i and gallery keypoint j match if j is the first that is most similar to i, no
// query keypoint is more similar to j, and no earlier query keypoint matches j.
#pragma once

#include <string>
#include <vector>

#include "matching/nearest_kernel.h"

namespace wildmatch {

// The instruction sets that are built and that this processor runs, fastest first.
std::vector<std::string> instruction_sets();

// Checks the kernel against the portable one before its first use. Throws std::invalid_argument
// for an instruction set that is not available, and std::runtime_error if the check fails.
const NearestKernel& checked_kernel(const std::string& instruction_set);

class NearestFinder {
 public:
  NearestFinder(const NearestKernel& kernel, const Photo& query, int dimensions);

  // Per query keypoint: its best similarity in the photo, and its mutual match there.
  void find(const Photo& gallery, int16_t* similarity, int16_t* partner);

 private:
  struct alignas(64) CacheLine {
    int8_t bytes[64];
  };

  const NearestKernel& kernel_;
  int count_;
  int dimensions_;
  std::vector<CacheLine> panels_;
  std::vector<int32_t> offsets_, of_query_, of_gallery_;
};

}  // namespace wildmatch
