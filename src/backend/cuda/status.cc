#include "backend/cuda/status.h"

#include "base/error.h"

namespace sluice::cuda {

void Check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, or the next launch would be blamed for it.
  if (status == cudaErrorMemoryAllocation) {
    Fail(ErrorKind::kMemory,
         "the GPU ran out of memory while {}: another program may have taken some. Lower "
         "--gpu-memory.",
         doing);
  }
  Fail(ErrorKind::kDevice,
       "the GPU failed while {}: {} ({}). Start Sluice again; --device cpu does without the GPU.",
       doing, cudaGetErrorString(status), cudaGetErrorName(status));
}

void RefuseSize(std::string_view parts) {
  Fail(ErrorKind::kUsage, "this model's {} are too large for the GPU. Pass --device cpu.", parts);
}

}  // namespace sluice::cuda
