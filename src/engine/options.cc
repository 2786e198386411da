#include "engine/options.h"

#include "backend/cuda/cuda_backend.h"
#include "backend/device.h"
#include "base/units.h"
#include "checkpoint/model_folder.h"
#include "io/system.h"

namespace sluice {
namespace {

// With less, a GPU has too little room for a text beside the driver.
constexpr uint64_t kLeastUsefulGpuBytes = 2'000'000'000;

std::unique_ptr<Backend> OnGpu(const EngineOptions& options) {
  std::unique_ptr<Backend> backend = MakeCudaBackend({.memory_bytes = options.gpu_memory_bytes,
                                                      .cpu = CpuOptionsOf(options),
                                                      .warn = options.warn});
  const uint64_t budget = backend->device()->budget_bytes();
  if (budget < options.gpu_memory_bytes.value_or(0)) {
    options.warn(fmt::format("only {} of GPU memory is available, not {}; using that.",
                             FormatSize(budget), FormatSize(*options.gpu_memory_bytes)));
  }
  return backend;
}

std::unique_ptr<Backend> OnGpuIfUseful(const EngineOptions& options) {
  if (!HasCudaCard() && !options.gpu_memory_bytes) return nullptr;
  try {
    std::unique_ptr<Backend> backend = OnGpu(options);
    const uint64_t budget = backend->device()->budget_bytes();
    if (options.gpu_memory_bytes || budget >= kLeastUsefulGpuBytes) return backend;
    options.warn(
        fmt::format("using the CPU: only {} of GPU memory is available.", FormatSize(budget)));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUsage) throw;
    options.warn(fmt::format("using the CPU: {}", error.what()));
  }
  return nullptr;
}

}  // namespace

ModelState StateOf(const std::filesystem::path& model, const EngineOptions& options) {
  if (options.state_dir.empty()) {
    Fail(ErrorKind::kUsage, "there is no folder for checksums. Set HOME, or pass --state-dir.");
  }
  CheckOutsideModel(options.state_dir, *options.storage, model, "Pass another --state-dir.");
  return {options.state_dir, ModelFolders(*options.storage, model).front()};
}

// Running into swap is several times slower than a smaller cache.
uint64_t UsualBudget(uint64_t claimed_bytes) {
  const uint64_t available = AvailableMemoryBytes(),
                 free = available - std::min(claimed_bytes, available);
  return ResidentBytes() + free - std::min<uint64_t>(free / 10, 4'000'000'000);
}

void CheckSpineOptions(const EngineOptions& options) {
  if (options.spine != SpineForm::kExact && options.store.packing == Packing::kOff)
    Fail(ErrorKind::kUsage,
         "--pack off holds the spine as published, so it excludes --spine int8.");
}

CpuOptions CpuOptionsOf(const EngineOptions& options) {
  return {options.threads != 0 ? options.threads : UsableCores(), options.isa};
}

std::unique_ptr<Backend> MakeBackend(const EngineOptions& options) {
  if (options.make_backend) return options.make_backend();
  if (options.device == DeviceChoice::kCuda) return OnGpu(options);
  std::unique_ptr<Backend> gpu =
      options.device == DeviceChoice::kAuto ? OnGpuIfUseful(options) : nullptr;
  return gpu ? std::move(gpu) : MakeCpuBackend(CpuOptionsOf(options));
}

}  // namespace sluice
