cmake_minimum_required(VERSION 3.25)
project(sluice VERSION 0.1.0 LANGUAGES CXX)

option(SLUICE_TESTS "Build the tests" ON)
option(SLUICE_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(SLUICE_WERROR "Treat warnings as errors" OFF)
set(SLUICE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

include(cmake/Targets.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)

# Each folder uses only those above it.
add_subdirectory(src/base)
add_subdirectory(src/io)
add_subdirectory(src/checkpoint)
add_subdirectory(src/text)
add_subdirectory(src/backend)
add_subdirectory(src/drives)
add_subdirectory(src/store)
add_subdirectory(src/model)
add_subdirectory(src/engine)
add_subdirectory(src/upkeep)
add_subdirectory(src/rig)
add_subdirectory(src/cli)
add_subdirectory(bench)

if(SLUICE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
