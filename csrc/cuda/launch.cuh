// Starting kernels. Without nvcc, <cuda_runtime.h> is the stand-in that runs them on the processor.
#pragma once

#include <cuda_runtime.h>

#include "cuda/device.h"

namespace wildmatch {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

void check(cudaError_t status);
cudaStream_t current_stream();

template <typename Argument>
void launch(void (*kernel)(Argument), int64_t blocks, int threads, size_t shared_bytes,
            const Argument& argument) {
  if (blocks == 0) return;
#if defined(__CUDACC__)
  if (shared_bytes > 48 * 1024) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shared_bytes)));
  }
  kernel<<<static_cast<unsigned>(blocks), threads, shared_bytes, current_stream()>>>(argument);
  check(cudaGetLastError());
#else
  on_host::run_blocks(blocks, threads, shared_bytes, [&] { kernel(argument); });
#endif
}

template <typename T>
__device__ T* shared_memory() {
#if defined(__CUDACC__)
  extern __shared__ int4 block_memory[];
  return reinterpret_cast<T*>(block_memory);
#else
  return static_cast<T*>(on_host::block_memory());
#endif
}

constexpr int kTaskThreads = 64;  // Rows differ in length, and a block waits for its longest.

template <typename Task>
struct Tasks {
  int64_t count;
  Task task;
};

template <typename Task>
__global__ void __launch_bounds__(kTaskThreads, 1) run_tasks(Tasks<Task> tasks) {
  const int64_t index = int64_t{blockIdx.x} * kTaskThreads + threadIdx.x;
  if (index < tasks.count) tasks.task(index);
}

// Runs task(0) ... task(count - 1), each on a thread of its own.
template <typename Task>
void for_each_index(int64_t count, const Task& task) {
  launch(run_tasks<Task>, (count + kTaskThreads - 1) / kTaskThreads, kTaskThreads, 0,
         Tasks<Task>{count, task});
}

// Replaces each number by the sum of those before it.
void sum_those_before(int64_t* numbers, int64_t count);

}  // namespace wildmatch
