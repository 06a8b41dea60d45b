// Stands in for the CUDA runtime, so that the .cu files run unchanged on the processor.
// New memory is full of rubbish, and HOST_GPU_BYTES in the environment sets how much there is.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>

#define __device__
#define __global__
#define __launch_bounds__(...)

struct alignas(8) int2 {
  int x, y;
};
struct alignas(16) int4 {
  int x, y, z, w;
};
struct Index {
  unsigned x;
};
extern thread_local Index threadIdx, blockIdx, blockDim;

namespace on_host {

void run_blocks(int64_t blocks, int threads, size_t shared_bytes,
                const std::function<void()>& kernel);
void* block_memory();
// Waits for the warp's other lanes, and returns what each of the 32 offered.
const uint64_t* exchange(uint64_t offered);
void mma_m8n8k16(int& left, int& right, int row, int column);

}  // namespace on_host

void __syncthreads();
unsigned __ballot_sync(unsigned lanes, bool vote);
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <typename T>
T __ldg(const T* address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(T)) std::abort();
  return *address;
}

template <typename To, typename From>
To same_bits(From from) {
  To to{};
  std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
  return to;
}

inline int __float_as_int(float value) { return same_bits<int>(value); }

template <typename T>
T __shfl_xor_sync(unsigned, T value, int apart) {
  const uint64_t* lanes = on_host::exchange(same_bits<uint64_t>(value));
  return same_bits<T>(lanes[(threadIdx.x % 32) ^ apart]);
}

#define ATOMIC(name, result)   \
  template <typename T>        \
  T name(T* target, T value) { \
    const T old = *target;     \
    *target = (result);        \
    return old;                \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicMax, std::max(old, value))
ATOMIC(atomicMin, std::min(old, value))

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation };
enum cudaMemcpyKind { cudaMemcpyDefault };
using cudaStream_t = void*;
struct cudaDeviceProp {
  const char* name = "the processor";
};

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemGetInfo(size_t* unused, size_t* total);
cudaError_t cudaMemsetAsync(void* target, int byte, size_t bytes, cudaStream_t);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind,
                            cudaStream_t);

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "failed"; }
inline cudaError_t cudaGetDevice(int*) { return cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp*, int) { return cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
