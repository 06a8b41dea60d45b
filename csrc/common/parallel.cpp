#include "common/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace wildmatch {

void parallel_for(int64_t count, const Workers& workers, const std::function<void(int64_t)>& task) {
  std::atomic<int64_t> next{0};
  std::exception_ptr failure;
  std::mutex failure_mutex;

  const auto work = [&](bool on_calling_thread) {
    try {
      for (int64_t index = next++; index < count; index = next++) {
        task(index);
        if (on_calling_thread && workers.check_interrupt) workers.check_interrupt();
      }
    } catch (...) {
      next = count;
      const std::lock_guard<std::mutex> lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
  };

  std::vector<std::thread> helpers;
  const int64_t helper_count = std::max<int64_t>(0, std::min<int64_t>(workers.threads, count) - 1);
  helpers.reserve(static_cast<size_t>(helper_count));
  try {
    for (int64_t i = 0; i < helper_count; ++i) helpers.emplace_back(work, false);
  } catch (const std::system_error&) {
    // Out of threads: those that did start share the work, with the same result.
  }
  work(true);
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace wildmatch
