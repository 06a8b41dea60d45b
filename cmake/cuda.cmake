# The module _cuda, which links the CUDA runtime statically and so imports without a driver.
set(WILDMATCH_CUDA "$ENV{WILDMATCH_CUDA}" CACHE STRING "AUTO (where nvcc is found), ON or OFF")
option(WILDMATCH_CUDA_ON_HOST "Also build the CUDA kernels for the processor, to test them" OFF)

set(kernel_sources
  csrc/cuda/device.cu
  csrc/graph/chinese_whispers.cu
  csrc/graph/k_core.cu
  csrc/graph/sparse.cu
  csrc/graph/stages.cu
  csrc/matching/nearest.cu
  csrc/matching/score_pairs.cu)

function(add_cuda_module name architectures)
  pybind11_add_module(${name} NO_EXTRAS csrc/bindings/cuda.cpp csrc/bindings/gpu_array.cpp ${ARGN})
  target_include_directories(${name} PRIVATE csrc)
  target_compile_definitions(${name} PRIVATE
    WILDMATCH_FOR_GPU WILDMATCH_MODULE=${name} WILDMATCH_ARCHITECTURES="${architectures}")
  get_target_property(flags kernels INTERFACE_COMPILE_OPTIONS)
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  install(TARGETS ${name} DESTINATION wildmatch)
endfunction()

if(WILDMATCH_CUDA MATCHES "^(AUTO)?$")
  check_language(CUDA)
  set(with_cuda ${CMAKE_CUDA_COMPILER})
else()
  set(with_cuda ${WILDMATCH_CUDA})
endif()

if(with_cuda)
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    # Code for 8.0 also runs on 8.6 and 8.9. Cards after Hopper compile the PTX.
    add_cuda_module(_cuda "sm_75 sm_80 sm_90 compute_90" ${kernel_sources})
    set_target_properties(_cuda PROPERTIES
      CUDA_ARCHITECTURES "75-real;80-real;90" CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
    target_compile_options(_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:\
--extended-lambda;--expt-relaxed-constexpr;--fmad=false;\
$<$<BOOL:${WILDMATCH_WERROR}>:--Werror=all-warnings;-Xptxas=--warn-on-spills>>")
  elseif(NOT WILDMATCH_CUDA MATCHES "^(AUTO)?$")
    message(FATAL_ERROR "The CUDA back end needs nvcc 12 or later. Set WILDMATCH_CUDA=OFF.")
  endif()
endif()

if(WILDMATCH_CUDA_ON_HOST)
  list(TRANSFORM kernel_sources REPLACE "csrc/(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE includes)
  string(JOIN "" includes ${includes})
  file(CONFIGURE OUTPUT kernels_on_host.cpp CONTENT "${includes}")
  add_cuda_module(_cuda_on_host "host"
    ${CMAKE_CURRENT_BINARY_DIR}/kernels_on_host.cpp
    tests/native/cuda_on_host/memory.cpp tests/native/cuda_on_host/threads.cpp)
  target_include_directories(_cuda_on_host PRIVATE tests/native/cuda_on_host)
  target_compile_definitions(_cuda_on_host PRIVATE WILDMATCH_ON_HOST)
  target_compile_options(_cuda_on_host PRIVATE -fno-strict-aliasing)
endif()
