find_package(hwy REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cc formats/*.cc offload/*.cc)
sluice_library(backend SOURCES backend.cc scratch.cc ${sources} PUBLIC sluice_os PRIVATE hwy::hwy)
# The kernels rely on loops over register tiles being unrolled, in sanitizer builds too.
set_source_files_properties(cpu/kernels.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
if(SLUICE_SANITIZE MATCHES undefined)
  # These two triple the time to compile them, and AddressSanitizer checks each access anyway.
  set_property(SOURCE cpu/kernels.cc APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=null,pointer-overflow)
endif()

add_subdirectory(cuda)
sluice_library(backend_registry SOURCES registry.cc PUBLIC sluice_cuda)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Highway's pragma asks for this, but GCC's implicit constructors do not see it. The kernels use
  # none of those instructions.
  set_property(SOURCE cpu/kernels.cc APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
