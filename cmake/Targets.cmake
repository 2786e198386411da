# Compiler settings, and the kinds of target: library, test, fuzzer.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The same objects make the shared library. Hidden, they are as fast as the program's own would be.
# Programs get the same flag as libraries, so that they can share precompiled headers.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fPIC> $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fPIC>)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

function(sluice_cxx_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
endfunction()

# The compiler must not fuse a multiply and an add by itself: that would change the logits' bits.
sluice_cxx_options(-ffp-contract=off -Wall -Wextra -Wshadow
                   $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wthread-safety>)
# On Arm Linux a char is unsigned, unless told otherwise.
sluice_cxx_options(-fsigned-char)
# Designated initialisers leave fields at their defaults on purpose.
sluice_cxx_options(-Wno-missing-field-initializers)
# GCC 12 reports overlaps that do not exist inside std::string (its bug 105329).
sluice_cxx_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(SLUICE_WERROR)
  sluice_cxx_options(-Werror)
endif()
if(SLUICE_SANITIZE)
  sluice_cxx_options(-fsanitize=${SLUICE_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${SLUICE_SANITIZE})
endif()
# Messages name source files from the root of the repository, wherever that is.
sluice_cxx_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# ccache accepts precompiled headers only with this sloppiness, and if they have no time stamp.
# In depend mode a miss does not run the preprocessor a second time.
find_program(SLUICE_CCACHE ccache)
if(SLUICE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${SLUICE_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${SLUICE_CCACHE})
  sluice_cxx_options("$<$<CXX_COMPILER_ID:Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

# For code that takes longer to optimise than to run.
set(SLUICE_UNOPTIMISED -O0)
if(SLUICE_SANITIZE AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  sluice_cxx_options(-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/unsanitized.txt)
  if(SLUICE_SANITIZE MATCHES address)
    list(APPEND SLUICE_UNOPTIMISED -fsanitize-address-outline-instrumentation)
  endif()
endif()

function(sluice_unoptimised target headers)
  target_compile_options(${target} PRIVATE ${SLUICE_UNOPTIMISED})
  sluice_use_headers(${target} ${headers})
endfunction()

# sluice_library(NAME [FUZZED] [COLD] [FOLDERS ... | SOURCES ...] [PUBLIC libs...] [PRIVATE libs...])
# makes sluice_NAME from SOURCES, or else from every .cc file in FOLDERS (by default, this folder).
# libFuzzer sees the branches of the FUZZED ones, which makes them slower. The COLD ones take
# longer to optimise than to run in a sanitizer's tests.
function(sluice_library name)
  cmake_parse_arguments(ARG "FUZZED;COLD" "" "FOLDERS;SOURCES;PUBLIC;PRIVATE" ${ARGN})
  if(NOT ARG_SOURCES)
    set(patterns *.cc)
    if(ARG_FOLDERS)
      list(TRANSFORM ARG_FOLDERS APPEND /*.cc OUTPUT_VARIABLE patterns)
    endif()
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS ${patterns})
  endif()
  add_library(sluice_${name} STATIC ${ARG_SOURCES})
  target_include_directories(sluice_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(sluice_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  set(fuzzed "")
  if(ARG_FUZZED AND SLUICE_FUZZ)
    target_compile_options(sluice_${name} PRIVATE -fsanitize=fuzzer-no-link)
    set(fuzzed _fuzzed)
  endif()
  if(ARG_COLD AND SLUICE_SANITIZE)
    sluice_unoptimised(sluice_${name} plain${fuzzed})
  else()
    sluice_use_headers(sluice_${name} optimised${fuzzed})
  endif()
endfunction()

# Sets the flags of a source file that Highway compiles for each instruction set.
function(sluice_simd_source source)
  # The kernels rely on loops over register tiles being unrolled, in sanitizer builds too.
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
  if(SLUICE_SANITIZE MATCHES undefined)
    # These two triple the time to compile them, and AddressSanitizer checks each access anyway.
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=null,pointer-overflow)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    # Highway's pragma asks for this, but GCC's implicit constructors do not see it. The kernels use
    # none of those instructions.
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
  endif()
endfunction()

# sluice_test(NAME [THREADED] [GPU] [LONG] SOURCES ... LIBRARIES ...) makes NAME_test.
# ThreadSanitizer runs the THREADED ones. Only the GPU ones are shown a GPU. The LONG ones start
# first, or they would leave the other cores idle at the end.
function(sluice_test name)
  cmake_parse_arguments(ARG "THREADED;GPU;LONG" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${ARG_LIBRARIES} sluice_test_support GTest::gmock_main)
  sluice_unoptimised(${name}_test test)
  set(label ${name})
  if(ARG_THREADED)
    set(label ${name}-threaded)
    add_dependencies(threaded_tests ${name}_test)
  endif()
  set(properties TIMEOUT 600 LABELS ${label})
  if(ARG_LONG)
    list(APPEND properties COST 150)
  endif()
  if(NOT ARG_GPU)
    # A list cannot pass through here, so each of the two properties sets one variable.
    list(APPEND properties ENVIRONMENT CUDA_VISIBLE_DEVICES=
                           ENVIRONMENT_MODIFICATION VK_ICD_FILENAMES=set:none)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER -*ulkan*
                       PROPERTIES ${properties})
endfunction()

# sluice_vulkan_test(NAME PROGRAM FILTER) runs some tests of PROGRAM_test on Vulkan, as vulkan.NAME.
# They share a process, because lavapipe takes seconds to compile the shaders. Any word from the
# validation layers fails them.
function(sluice_vulkan_test name program filter)
  if(NOT TARGET sluice_vulkan_internals)
    return()
  endif()
  add_test(NAME vulkan.${name} COMMAND ${program}_test --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(vulkan.${name} PROPERTIES COST 200 LABELS vulkan TIMEOUT 900
    ENVIRONMENT "SLUICE_TEST_VULKAN=1;VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation"
    FAIL_REGULAR_EXPRESSION "VUID-|Validation (Error|Warning|Performance)")
endfunction()

# sluice_fuzzer(NAME SOURCE LIBRARIES...) makes NAME_fuzzer. Other builds only compile it.
function(sluice_fuzzer name source)
  if(SLUICE_FUZZ)
    add_executable(${name}_fuzzer ${source})
    target_compile_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
    sluice_unoptimised(${name}_fuzzer plain_fuzzed)
  else()
    add_library(${name}_fuzzer OBJECT ${source})
    sluice_unoptimised(${name}_fuzzer plain)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
endfunction()

# sluice_python_tests(LABEL [CLIENTS] NAMES ...) makes the test LABEL.NAME of each test_NAME.py, which
# runs the real binary. With CLIENTS, Python is the one that has the packages of requirements.txt.
function(sluice_python_tests label)
  cmake_parse_arguments(ARG "CLIENTS" "" "NAMES" ${ARGN})
  set(python ${Python3_EXECUTABLE})
  if(ARG_CLIENTS)
    set(python ${SLUICE_CLIENTS_PYTHON})
  endif()
  set(root ${PROJECT_SOURCE_DIR})
  set(environment SLUICE=$<TARGET_FILE:sluice>
                  PYTHONPATH=${root}/tests/cli:${root}/bench:${root}/tests/serve/server)
  if(SLUICE_SANITIZE)
    list(APPEND environment SLUICE_SANITIZED=1)
  endif()
  foreach(name IN LISTS ARG_NAMES)
    add_test(NAME ${label}.${name} COMMAND ${python} -B -m unittest -v test_${name}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${label}.${name} PROPERTIES
      COST 100 LABELS ${label} TIMEOUT 900 ENVIRONMENT "${environment}")
  endforeach()
endfunction()
