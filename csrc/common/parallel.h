#pragma once

#include <cstdint>
#include <functional>

namespace wildmatch {

struct Workers {
  int threads = 1;
  // Called between tasks, on the calling thread only. It stops the work by throwing.
  std::function<void()> check_interrupt;
};

// Runs task(0) ... task(count - 1) in any order, and rethrows the first exception.
// Tasks should be short: one that has started is never interrupted.
void parallel_for(int64_t count, const Workers& workers, const std::function<void(int64_t)>& task);

}  // namespace wildmatch
