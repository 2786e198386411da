if(NOT CMAKE_CUDA_COMPILER)
  sluice_library(cuda SOURCES no_cuda.cc PUBLIC sluice_backend)
  return()
endif()

# The runtime is linked in and looks for the driver only when asked, so the program runs without one.
sluice_library(cuda
  SOURCES
    cuda_backend.cc cuda_device.cc status.cc traced_work.cc
    kernels/attention.cu kernels/chains.cu kernels/copies.cu kernels/delta_rule.cu
    kernels/full_attention.cu kernels/indexer.cu kernels/matmul.cu kernels/mixing.cu
    kernels/packed_matmul.cu kernels/panel.cu kernels/rowwise.cu kernels/tensor_cores.cu
  PUBLIC sluice_backend
  PRIVATE CUDA::cudart_static)
