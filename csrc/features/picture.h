#pragma once

#include <cstdint>

namespace wildmatch {

struct Picture {
  const float* grey;  // height x width, both above 0
  int64_t height, width;
};

}  // namespace wildmatch
