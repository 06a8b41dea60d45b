#pragma once

namespace wildmatch {

// Whether the processor and the operating system both support an instruction set.
bool has_avx2();
bool has_avx512_vnni();
bool has_neon_dot_product();

}  // namespace wildmatch
