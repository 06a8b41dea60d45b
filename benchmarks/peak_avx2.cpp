// Prints the 8-bit products a second that one core multiplies, with no load, add or reduction.
#include <immintrin.h>

#include <chrono>
#include <cstdio>

int main() {
  constexpr long kRounds = 50'000'000;
  const __m256i ones = _mm256_set1_epi8(1);
  const auto started = std::chrono::steady_clock::now();
  for (long round = 0; round < kRounds; ++round) {
    __m256i products;
    asm volatile(".rept 16; vpmaddubsw %1, %1, %0; .endr" : "=&x"(products) : "x"(ones));
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  std::printf("%g\n", kRounds * 16 * 32 / taken.count());
}
