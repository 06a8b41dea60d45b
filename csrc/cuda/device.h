// The GPU's memory and stream, for code that no CUDA compiler sees.
// A failure throws std::bad_alloc if memory ran out, and std::runtime_error otherwise.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace wildmatch {

// While one exists, all work of this thread goes to that device and stream.
class Gpu {
 public:
  Gpu(int device, uintptr_t stream);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

 private:
  int earlier_device_ = 0;
};

int gpu_count();  // 0 without a driver.
std::string gpu_name(int device);
size_t free_gpu_bytes();
void wait_for_gpu();

std::shared_ptr<void> allocate_on_gpu(size_t bytes);
void fill_on_gpu(void* target, int byte, size_t bytes);
// In any direction. It has finished when it returns.
void copy_bytes(void* target, const void* source, size_t bytes);

template <typename T>
struct Buffer {
  explicit Buffer(int64_t length) : count(length), memory(allocate_on_gpu(length * sizeof(T))) {}
  Buffer(int64_t length, int byte) : Buffer(length) { fill(byte); }
  explicit Buffer(const std::vector<T>& values) : Buffer(static_cast<int64_t>(values.size())) {
    copy_bytes(data(), values.data(), count * sizeof(T));
  }

  T* data() const { return static_cast<T*>(memory.get()); }
  void fill(int byte) const { fill_on_gpu(data(), byte, count * sizeof(T)); }

  T read(int64_t index) const {
    T value;
    copy_bytes(&value, data() + index, sizeof value);
    return value;
  }

  int64_t count;
  std::shared_ptr<void> memory;
};

}  // namespace wildmatch
