# Precompiles the headers that nearly every target reads, once for each set of flags.

function(sluice_header_set kind)
  cmake_parse_arguments(ARG "" "" "OPTIONS;HEADERS;LIBRARIES" ${ARGN})
  if(NOT SLUICE_PRECOMPILE)
    return()
  endif()
  set(target sluice_${kind}_headers)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/no_code.cc CONTENT "")
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/no_code.cc)
  target_link_libraries(${target} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${ARG_LIBRARIES})
  target_compile_options(${target} PRIVATE ${ARG_OPTIONS})
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <cmath> <deque> <filesystem> <functional> <future> <map> <numeric> <random>
    <set> <span> <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp> ${ARG_HEADERS})
  add_dependencies(precompiled_headers ${target})
endfunction()

function(sluice_use_headers target kind)
  if(SLUICE_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM sluice_${kind}_headers)
  endif()
endfunction()

add_custom_target(precompiled_headers)
