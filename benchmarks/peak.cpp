// Prints the 8-bit products a second that one core multiplies and sums, with no load or reduction.
#include <chrono>
#include <cstdio>

#if defined(__AVX512VNNI__)
constexpr long kProducts = 64;
#else
constexpr long kProducts = 32;
#endif

int main() {
  constexpr long kRounds = 50'000'000;
  const auto started = std::chrono::steady_clock::now();
  for (long round = 0; round < kRounds; ++round) {
#if defined(__AVX512VNNI__)
    asm volatile(
        ".irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16; vpdpbusd %zmm0, %zmm0, %zmm\\n; .endr");
#else
    asm volatile(
        ".irp n,2,3,4,5,6,7,8,9,2,3,4,5,6,7,8,9;"
        "vpmaddubsw %ymm0, %ymm0, %ymm1; vpaddw %ymm1, %ymm\\n, %ymm\\n; .endr");
#endif
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  std::printf("%g\n", kRounds * 16 * kProducts / taken.count());
}
