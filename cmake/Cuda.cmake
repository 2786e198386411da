# Turns the CUDA language on where SLUICE_CUDA allows, and leaves CMAKE_CUDA_COMPILER false elsewhere.

if(NOT SLUICE_CUDA)
  set(CMAKE_CUDA_COMPILER OFF)
  return()
endif()

# Looked for each time, so that a toolkit installed later is found.
find_program(SLUICE_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(version "")
if(SLUICE_NVCC)
  execute_process(COMMAND ${SLUICE_NVCC} --version OUTPUT_VARIABLE version)
endif()
if(NOT version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
  if(NOT SLUICE_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "No CUDA toolkit of version 12 or later was found. Set CUDA_HOME.")
  endif()
  message(NOTICE "No CUDA toolkit of version 12 or later was found: building for the CPU alone.")
  set(CMAKE_CUDA_COMPILER OFF)
  return()
endif()
set(CMAKE_CUDA_COMPILER ${SLUICE_NVCC} CACHE FILEPATH "")

# CMake 3.25 cannot name sm_90a, so the targets are flags below.
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
# Nor does it know nvcc's C++20: it is told 17, and adds no flag for that.
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA17_STANDARD_COMPILE_OPTION "")
set(CMAKE_CUDA17_EXTENSION_COMPILE_OPTION "")
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")

set(flags
  -std=c++20 --extended-lambda --expt-relaxed-constexpr
  # As for the CPU: a fused multiply-add would change the bits.
  --fmad=false
  # Machine code for 8.x and for Hopper. The driver compiles the PTX for later cards.
  "-gencode=arch=compute_80,code=[sm_80,compute_80]" -gencode=arch=compute_90a,code=sm_90a
  -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(SLUICE_WERROR)
  list(APPEND flags -Werror=all-warnings -Xcompiler=-Werror)
endif()
foreach(flag IN LISTS flags)
  string(REPLACE "," "$<COMMA>" flag ${flag})
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:${flag}>)
endforeach()
