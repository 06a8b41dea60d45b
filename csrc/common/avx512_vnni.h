// For the files that are built with AVX-512's flags.
#pragma once

#if defined(WILDMATCH_SIMDE)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
// GCC 12 warns about its own headers' deliberately undefined vectors.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#endif

#include <cstdint>

namespace wildmatch {

constexpr int kLanes = 16;

// Adds the products of four unsigned bytes and four signed bytes to each sum.
static inline __m512i add_products(__m512i sums, __m512i unsigned_bytes, __m512i signed_bytes) {
#if defined(WILDMATCH_SIMDE) && !defined(_mm512_dpbusd_epi32)
  // SIMDe has this instruction only from version 0.7.4.
  int32_t lanes[kLanes];
  uint8_t left[4 * kLanes];
  int8_t right[4 * kLanes];
  _mm512_storeu_si512(lanes, sums);
  _mm512_storeu_si512(left, unsigned_bytes);
  _mm512_storeu_si512(right, signed_bytes);
  for (int i = 0; i < 4 * kLanes; ++i) lanes[i / 4] += left[i] * right[i];
  return _mm512_loadu_si512(lanes);
#elif defined(__GNUC__) && !defined(__clang__) && !defined(WILDMATCH_SIMDE)
  // With the intrinsic, GCC 12 copies every sum to another register and back at each step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
#else
  return _mm512_dpbusd_epi32(sums, unsigned_bytes, signed_bytes);
#endif
}

}  // namespace wildmatch
