// A block's threads take turns as coroutines, and give way only where CUDA makes them wait. Blocks
// and threads run last first, so a kernel that relies on their order fails.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <memory>
#include <stdexcept>
#include <vector>

thread_local Index threadIdx, blockIdx, blockDim;

namespace {

constexpr int kLanes = 32;
constexpr size_t kStackBytes = 1 << 16;

struct Barrier {
  int arrived = 0;
  uint64_t passed = 0;
};

struct Thread {
  ucontext_t context;
  const Barrier* barrier = nullptr;  // Where it waits, until that has been passed again.
  uint64_t passed = 0;
  bool is_done = false;
};

struct Warp {
  Barrier barrier;
  uint64_t offers[2][kLanes];  // A lane may offer again while others still read the last round.
};

struct Block {
  const std::function<void()>& kernel;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  void* memory;
  Barrier barrier{};
  ucontext_t scheduler{};
};

thread_local Block* block = nullptr;

void wait_at(Barrier& barrier, size_t expected) {
  Thread& self = block->threads.at(threadIdx.x);
  self.barrier = &barrier;
  self.passed = barrier.passed;
  if (static_cast<size_t>(++barrier.arrived) == expected) barrier = {0, barrier.passed + 1};
  swapcontext(&self.context, &block->scheduler);
}

void run_thread() {
  block->kernel();
  block->threads[threadIdx.x].is_done = true;
}

void prepare(Thread& thread, char* stack) {
  thread = {};
  getcontext(&thread.context);
  thread.context.uc_stack = {stack, 0, kStackBytes};
  thread.context.uc_link = &block->scheduler;
  makecontext(&thread.context, run_thread, 0);
}

void resume(size_t index) {
  threadIdx.x = index;
  swapcontext(&block->scheduler, &block->threads[index].context);
}

void run_to_the_end() {
  for (size_t left = block->threads.size(); left > 0;) {
    bool moved = false;
    for (size_t index = block->threads.size(); index-- > 0;) {
      const Thread& thread = block->threads[index];
      if (thread.is_done || (thread.barrier && thread.barrier->passed == thread.passed)) continue;
      resume(index);
      moved = true;
      left -= thread.is_done;
    }
    if (!moved) throw std::runtime_error("some threads wait for others that never come");
  }
}

}  // namespace

void on_host::run_blocks(int64_t blocks, int threads, size_t shared_bytes,
                         const std::function<void()>& kernel) {
  if (shared_bytes > 64 * 1024 || threads > 1024) throw std::runtime_error("too large for Turing");
  blockDim.x = threads;
  if (shared_bytes == 0) {  // These never wait, and need no coroutines.
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
      for (threadIdx.x = threads; threadIdx.x-- > 0;) kernel();
    }
    return;
  }
  void* memory = nullptr;
  if (cudaMalloc(&memory, shared_bytes) != cudaSuccess) throw std::bad_alloc();
  const std::unique_ptr<void, cudaError_t (*)(void*)> owner(memory, cudaFree);
  const std::unique_ptr<char[]> stacks(new char[threads * kStackBytes]);
  Block state{kernel, std::vector<Thread>(threads), std::vector<Warp>(threads / kLanes), memory};
  block = &state;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    std::memset(memory, 0x5b, shared_bytes);
    for (int i = 0; i < threads; ++i) prepare(state.threads[i], &stacks[i * kStackBytes]);
    run_to_the_end();
  }
  block = nullptr;
}

void* on_host::block_memory() { return block->memory; }

const uint64_t* on_host::exchange(uint64_t offered) {
  Warp& warp = block->warps[threadIdx.x / kLanes];
  uint64_t* offers = warp.offers[warp.barrier.passed % 2];
  offers[threadIdx.x % kLanes] = offered;
  wait_at(warp.barrier, kLanes);
  return offers;
}

// The fragments as the PTX manual lays them out.
void on_host::mma_m8n8k16(int& left, int& right, int row, int column) {
  const uint64_t* lanes = exchange(same_bits<uint64_t>(int2{row, column}));
  const int group = threadIdx.x % kLanes / 4, member = threadIdx.x % 4;
  const auto a = [&](int i, int k) { return int8_t(lanes[4 * i + k / 4] >> (8 * (k % 4))); };
  const auto b = [&](int k, int j) { return int8_t(lanes[4 * j + k / 4] >> (32 + 8 * (k % 4))); };
  for (int k = 0; k < 16; ++k) {
    left += a(group, k) * b(k, 2 * member);
    right += a(group, k) * b(k, 2 * member + 1);
  }
}

void __syncthreads() { wait_at(block->barrier, block->threads.size()); }

unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t* lanes = on_host::exchange(vote);
  unsigned votes = 0;
  for (int lane = 0; lane < kLanes; ++lane) votes |= lanes[lane] << lane;
  return votes;
}
