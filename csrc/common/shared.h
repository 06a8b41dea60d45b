#pragma once

// Marks the logic that the processor and the GPU both run.
#if defined(__CUDACC__)
#define WILDMATCH_SHARED __host__ __device__
#else
#define WILDMATCH_SHARED
#endif

// Loops over a tile must unroll early for its sums to stay in registers.
#if defined(__CUDA_ARCH__)
#define WILDMATCH_UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && !defined(WILDMATCH_FOR_GPU)
#define WILDMATCH_UNROLL _Pragma("GCC unroll 8")
#else
#define WILDMATCH_UNROLL
#endif
