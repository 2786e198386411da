// Turns CUDA's error codes, and shapes that the kernels cannot take, into errors for the user.
#pragma once

#include <string_view>

#include <cuda_runtime_api.h>

namespace sluice::cuda {

// Throws kDevice, or kMemory, unless `status` is success. `doing` completes the sentence "the GPU
// failed while ...".
void Check(cudaError_t status, std::string_view doing);

// Throws kUsage: the kernels cannot take this model, whose `parts` are too large.
[[noreturn]] void RefuseSize(std::string_view parts);

}  // namespace sluice::cuda
