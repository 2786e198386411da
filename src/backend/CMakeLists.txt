find_package(hwy REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cc formats/*.cc offload/*.cc)
sluice_library(backend SOURCES backend.cc scratch.cc ${sources} PUBLIC sluice_os PRIVATE hwy::hwy)
sluice_simd_source(cpu/kernels.cc)

add_subdirectory(cuda)
sluice_library(backend_registry SOURCES registry.cc PUBLIC sluice_cuda)
