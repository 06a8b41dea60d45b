// Each allocation ends at a page that cannot be touched, so reading or writing past it is a crash.
#include <cuda_runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>

namespace {

struct Allocation {
  void* pages;
  size_t mapped, bytes;
};

std::mutex mutex;
std::map<void*, Allocation> allocations;
size_t used = 0;

size_t capacity() {
  const char* given = std::getenv("HOST_GPU_BYTES");
  return given ? std::strtoull(given, nullptr, 10) : size_t{1} << 30;
}

}  // namespace

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const std::lock_guard<std::mutex> lock(mutex);
  if (used + bytes > capacity()) return cudaErrorMemoryAllocation;
  const size_t page = sysconf(_SC_PAGESIZE), open = (bytes + page - 1) / page * page;
  auto* pages = static_cast<char*>(
      mmap(nullptr, open + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED) return cudaErrorMemoryAllocation;
  mprotect(pages + open, page, PROT_NONE);
  std::memset(pages, 0x5b, open);
  *memory = pages + open - (bytes < 16 ? 16 : bytes);
  allocations[*memory] = {pages, open + page, bytes};
  used += bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard<std::mutex> lock(mutex);
  const Allocation allocation = allocations.at(memory);
  allocations.erase(memory);
  munmap(allocation.pages, allocation.mapped);
  used -= allocation.bytes;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* unused, size_t* total) {
  const std::lock_guard<std::mutex> lock(mutex);
  *total = capacity();
  *unused = *total - std::min(used, *total);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int byte, size_t bytes, cudaStream_t) {
  std::memset(target, byte, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  std::memcpy(target, source, bytes);
  return cudaSuccess;
}
