#pragma once

// Marks the logic that the processor and the GPU both run.
#if defined(__CUDACC__)
#define WILDMATCH_SHARED __host__ __device__
#else
#define WILDMATCH_SHARED
#endif
