#include "backend/registry.h"

#include "backend/cuda/cuda_backend.h"

namespace sluice {

std::span<const GpuBackend> GpuBackends() {
  static constexpr GpuBackend kBackends[] = {{"cuda", HasCudaCard, MakeCudaBackend}};
  return kBackends;
}

const GpuBackend& GpuBackendFor(std::string_view device) {
  for (const GpuBackend& each : GpuBackends()) {
    if (device == "auto" ? each.present() : device == each.name) return each;
  }
  SLUICE_CHECK(device == "auto");
  return GpuBackends().front();
}

}  // namespace sluice
