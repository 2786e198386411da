// Stands in for the back end where there is no CUDA toolkit.

#include "backend/cuda/cuda_backend.h"
#include "base/error.h"

namespace sluice {

bool HasCudaCard() { return false; }

std::unique_ptr<Backend> MakeCudaBackend(const GpuOptions& /*options*/) {
  Fail(ErrorKind::kDevice,
       "this build has no CUDA. Install the CUDA toolkit and build again, or pass --device cpu.");
}

}  // namespace sluice
