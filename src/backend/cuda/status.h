#pragma once

#include <string_view>

#include <cuda_runtime_api.h>

namespace sluice::cuda {

// Throws kDevice, or kMemory, unless `status` is success. `doing` goes on from "while".
void Check(cudaError_t status, std::string_view doing);

// Throws kUsage: the kernels cannot take this model, whose `parts` are too large.
[[noreturn]] void RefuseSize(std::string_view parts);

}  // namespace sluice::cuda
