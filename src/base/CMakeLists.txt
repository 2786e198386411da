find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

sluice_library(base PUBLIC fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::UTF8PROC PkgConfig::XXHASH)
sluice_library(json FUZZED FOLDERS json PUBLIC sluice_base)

# Where the library has it, this picks AVX2 or AVX-512 at run time: twice the speed.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::XXHASH)
check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h SLUICE_XXHASH_DISPATCH)
if(SLUICE_XXHASH_DISPATCH)
  target_compile_definitions(sluice_base PRIVATE SLUICE_XXHASH_DISPATCH)
endif()
