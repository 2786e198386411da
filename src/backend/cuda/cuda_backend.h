// The back end for NVIDIA GPUs. It queues the kernels of backend/cuda/kernels.h, and leaves weights
// in the host's memory to backend/offload. A build without CUDA links no_cuda.cc in its place.
#pragma once

#include "backend/registry.h"

namespace sluice {

// Whether there is an NVIDIA card with a driver, usable or not, and this build has CUDA.
bool HasCudaCard();

// Opens the first card that CUDA_VISIBLE_DEVICES leaves. Throws kDevice, saying why, if it cannot
// be used, and kMemory if the budget is too small for the back end itself.
std::unique_ptr<Backend> MakeCudaBackend(const GpuOptions& options);

}  // namespace sluice
