#pragma once

#include <string_view>

#include <cuda_runtime_api.h>

namespace sluice::cuda {

// Throws kDevice, or kMemory, unless `status` is success. `doing` goes on from "while".
void Check(cudaError_t status, std::string_view doing);

}  // namespace sluice::cuda
