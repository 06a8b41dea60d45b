cmake_minimum_required(VERSION 3.20)
project(wildmatch LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(SKBUILD AND NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler was found, so wildmatch will run on its slower numba kernels.")
  return()
endif()
enable_language(CXX)

option(WILDMATCH_WERROR "Treat compiler warnings as errors" OFF)
option(WILDMATCH_MODULES "Build the Python modules without pip, and not the native tests" OFF)
option(WILDMATCH_SIMDE "Emulate AVX-512 with SIMDe, to test that path on any processor" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)

add_library(kernels STATIC
  csrc/common/isa.cpp
  csrc/common/parallel.cpp
  csrc/features/histograms.cpp
  csrc/features/peaks.cpp
  csrc/graph/chinese_whispers.cpp
  csrc/graph/k_core.cpp
  csrc/graph/sparse.cpp
  csrc/matching/nearest.cpp
  csrc/matching/nearest_portable.cpp
  csrc/matching/score_pairs.cpp
  csrc/matching/support.cpp
  csrc/network/layers.cpp
  csrc/network/layers_portable.cpp)
target_include_directories(kernels PUBLIC csrc)
target_link_libraries(kernels PUBLIC Threads::Threads)

if(MSVC)
  target_compile_options(kernels PUBLIC /W3 $<$<BOOL:${WILDMATCH_WERROR}>:/WX>)
else()
  # Fused multiply-adds would round differently from one processor to the next.
  target_compile_options(kernels PUBLIC
    -Wall -Wextra -Wshadow -ffp-contract=off $<$<BOOL:${WILDMATCH_WERROR}>:-Werror>)
endif()

if(MINGW)
  # GCC assumes a stack that is aligned for AVX, which that of Windows is not. And Python does not
  # look on PATH for the compiler's libraries.
  target_compile_options(kernels PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  target_link_options(kernels PUBLIC -static)
endif()

# Only these files get the instruction set's flags; the choice is made at run time.
function(add_instruction_set name gnu_flags msvc_flags)
  set(sources csrc/matching/nearest_${name}.cpp csrc/network/layers_${name}.cpp)
  string(TOUPPER ${name} macro)
  target_sources(kernels PRIVATE ${sources})
  target_compile_definitions(kernels PRIVATE WILDMATCH_${macro})
  if(MSVC)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${msvc_flags}")
  else()
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${gnu_flags}")
  endif()
endfunction()

if(CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
else()
  string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" processor)
endif()

if(WILDMATCH_SIMDE)
  target_compile_definitions(kernels PRIVATE WILDMATCH_SIMDE)
  add_instruction_set(avx512_vnni "-Wno-psabi" "")
elseif(processor MATCHES "^(x86_64|amd64)$")
  add_instruction_set(avx2 "-mavx2" "/arch:AVX2")
  add_instruction_set(avx512_vnni "-mavx512f;-mavx512bw;-mavx512vnni" "/arch:AVX512")
elseif(processor MATCHES "^(aarch64|arm64)$")
  add_instruction_set(neon "-march=armv8.2-a+dotprod" "")
endif()

if(SKBUILD OR WILDMATCH_MODULES)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    csrc/bindings/core.cpp csrc/bindings/features.cpp csrc/bindings/graph.cpp
    csrc/bindings/matching.cpp csrc/bindings/network.cpp)
  target_link_libraries(_core PRIVATE kernels)
  install(TARGETS _core DESTINATION wildmatch)
  include(cmake/cuda.cmake)
else()
  add_executable(check_kernels tests/native/check_kernels.cpp)
  target_link_libraries(check_kernels PRIVATE kernels)
endif()
