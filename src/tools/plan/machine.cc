#include "tools/plan/machine.h"

#include "os/memory_claim.h"
#include "os/paths.h"
#include "tools/bench/benchmark.h"
#include "weights/drives/speed.h"
#include "weights/safetensors/model_folder.h"

namespace sluice::plan {
namespace {

namespace fs = std::filesystem;

// The peak of a desktop CPU with eight cores.
constexpr double kDefaultFlops = 800e9;

DriveSample WeightFiles(Storage& storage, const fs::path& folder) {
  DriveSample files;
  for (const fs::path& path : ListFolder(folder)) {
    if (path.extension() != ".safetensors") continue;
    std::shared_ptr<const File> file = storage.Open(path);
    if (file && file->size() >= kPageBytes && !file->FindHole()) files.push_back(std::move(file));
  }
  return files;
}

void MeasureDrive(const EngineOptions& options, const std::optional<fs::path>& model,
                  Machine& machine) {
  Storage& storage = *options.storage;
  fs::path folder = model ? ModelFolders(storage, *model).front() : "";
  DriveSample files = WeightFiles(storage, folder);
  if (files.empty()) {
    folder = options.state_dir;
    if (folder.empty())
      Fail(ErrorKind::kUsage, "there is no drive to measure. Pass --drives or --state-dir.");
    files = {WriteProbe(storage, folder)};
    machine.disk_bytes = machine.disk_bytes.value_or(storage.SpaceAt(folder).free_bytes);
  }
  machine.drives = MeasureDrives({&files, 1}, 1);
  machine.assumptions.push_back(fmt::format(
      "One drive was measured, that of {}. --drives describes others.", folder.string()));
}

// Measures the CPU, the memory and any GPU into `machine`. Returns whether the GPU is integrated.
bool MeasureCompute(const EngineOptions& options, Machine& machine) {
  const MachineLimits limits = MeasureMachine(options);
  machine.memory_bytes_per_second = limits.memory_bytes_per_second;
  machine.peak_flops = limits.peak_flops;
  machine.assumptions.push_back(
      fmt::format("Speeds that were not given are this machine's: {}.", limits.backend));
  if (!limits.gpu) return false;
  const std::unique_ptr<Backend> backend = MakeBackend(options);
  machine.gpu = {backend->memory().budget_bytes(), *limits.gpu};
  return backend->memory().integrated();
}

}  // namespace

void CheckDescription(const Description& description, const EngineOptions& options) {
  if (description.memory_bytes_per_second &&
      (!options.memory_bytes || description.drives.empty())) {
    Fail(ErrorKind::kUsage,
         "--memory-speed describes another machine, which also needs --memory and --drives.");
  }
}

Machine CompleteMachine(const Description& description, const EngineOptions& options,
                        const std::optional<fs::path>& model) {
  CheckDescription(description, options);
  Machine machine = {.peak_flops = kDefaultFlops,
                     .drives = description.drives,
                     .disk_bytes = description.disk_bytes,
                     .network = description.network};
  bool integrated_gpu = false;
  if (!description.memory_bytes_per_second) {
    EngineOptions present = options;
    present.gpu_memory_bytes.reset();
    integrated_gpu = MeasureCompute(present, machine);
    if (machine.drives.empty()) MeasureDrive(options, model, machine);
  } else if (!description.peak_flops) {
    machine.assumptions.push_back(fmt::format(
        "The CPU is taken to peak at {:.0f} GFLOP/s; see --gflops.", kDefaultFlops / 1e9));
  }
  machine.memory_bytes = options.memory_bytes.value_or(
      DefaultBudget(options.claims_dir.empty() ? 0 : MemoryClaim::Outstanding(options.claims_dir)));
  machine.memory_bytes_per_second =
      description.memory_bytes_per_second.value_or(machine.memory_bytes_per_second);
  machine.peak_flops = description.peak_flops.value_or(machine.peak_flops);
  if (options.gpu_memory_bytes && !machine.gpu && options.device != "cpu") {
    machine.gpu = {0, kDefaultGpu.limits};
    if (!description.gpu_bytes_per_second || !description.pcie_bytes_per_second ||
        !description.gpu_flops)
      machine.assumptions.emplace_back(
          "The GPU's speeds that were not given are about an RTX 4090's.");
  }
  if (machine.gpu) {
    auto& [bytes, limits] = *machine.gpu;
    bytes = options.gpu_memory_bytes.value_or(bytes);
    if (integrated_gpu) machine.memory_bytes -= std::min(bytes, machine.memory_bytes);
    limits = {description.gpu_bytes_per_second.value_or(limits.memory_bytes_per_second),
              description.pcie_bytes_per_second.value_or(limits.pcie_bytes_per_second),
              description.gpu_flops.value_or(limits.flops)};
  }
  return machine;
}

}  // namespace sluice::plan
