#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backend/cpu/cpu_backend.h"

namespace sluice {

struct CudaOptions {
  // For the whole process, with what the driver takes. Absent, or more than is free: what is free.
  std::optional<uint64_t> memory_bytes;
  // Takes the place of `memory_bytes` on an integrated GPU, whose memory is the host's: the part
  // of the process's one budget that the caller has set aside for it.
  std::optional<uint64_t> integrated_bytes;
  CpuOptions cpu;         // For its share of the weights that the GPU does not hold.
  bool portable = false;  // Only the instructions that every supported card has.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

// Whether there is an NVIDIA card with a driver, usable or not, and this build has CUDA.
bool HasCudaCard();

// On the first card that CUDA_VISIBLE_DEVICES leaves. Throws kDevice, saying why, if it cannot be
// used, and kMemory if the budget is too small for the back end itself.
std::unique_ptr<Backend> MakeCudaBackend(const CudaOptions& options);

}  // namespace sluice
