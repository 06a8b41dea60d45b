#include "common/isa.h"

#if defined(_M_X64)
#include <intrin.h>
#elif defined(_M_ARM64)
#include <windows.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace wildmatch {

#if defined(_M_X64) && defined(_MSC_VER)

namespace {

bool has_features(unsigned saved_registers, unsigned leaf7_ebx, unsigned leaf7_ecx) {
  int info[4];
  __cpuid(info, 0);
  if (info[0] < 7) return false;
  __cpuid(info, 1);
  const bool has_xgetbv = (info[2] >> 27) & 1;
  if (!has_xgetbv || (_xgetbv(0) & saved_registers) != saved_registers) return false;
  __cpuidex(info, 7, 0);
  return (info[1] & leaf7_ebx) == leaf7_ebx && (info[2] & leaf7_ecx) == leaf7_ecx;
}

}  // namespace

bool has_avx2() { return has_features(0x06, 1u << 5, 0); }
bool has_avx512_vnni() { return has_features(0xe6, 1u << 16 | 1u << 30, 1u << 11); }

#elif defined(__x86_64__)

bool has_avx2() { return __builtin_cpu_supports("avx2"); }
bool has_avx512_vnni() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
}

#else

bool has_avx2() { return false; }
bool has_avx512_vnni() { return false; }

#endif

bool has_neon_dot_product() {
#if defined(_M_ARM64)
  return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE);
#elif defined(__aarch64__) && defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__aarch64__) && defined(__APPLE__)
  return true;
#else
  return false;
#endif
}

}  // namespace wildmatch
