// The machine for which `sluice plan` and `sluice compare` predict: this one as measured, another
// as the user describes it, or a mixture.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/options.h"
#include "tools/bench/device_limits.h"

namespace sluice::plan {

struct Gpu {
  uint64_t memory_bytes = 0;
  DeviceLimits limits;
};

// A card like the RTX 4090.
inline constexpr Gpu kDefaultGpu = {24'000'000'000, {900e9, 25e9, 120e12}};

// The network between `ranks` identical machines.
struct Network {
  size_t ranks = 1;
  double bytes_per_second = 115e6;  // Gigabit Ethernet.
};

struct Machine {
  uint64_t memory_bytes = 0;  // The memory budget.
  double memory_bytes_per_second = 0;
  double peak_flops = 0;
  std::vector<double> drives;          // Each drive's bytes a second.
  std::optional<uint64_t> disk_bytes;  // The free space for the model, if it is known.
  std::optional<Gpu> gpu;
  Network network;
  std::vector<std::string> assumptions;  // Where each figure that was not given comes from.
};

// What the user's flags say of a machine, beside the budgets and the device in EngineOptions.
struct Description {
  std::optional<double> memory_bytes_per_second, peak_flops;
  std::vector<double> drives;
  std::optional<uint64_t> disk_bytes;
  std::optional<double> gpu_bytes_per_second, pcie_bytes_per_second, gpu_flops;
  Network network;
};

// Throws kUsage if `description` is of another machine, but lacks its memory or its drives.
void CheckDescription(const Description& description, const EngineOptions& options);

// Fills the gaps in `description`. One that has a memory speed is of another machine, and gets
// typical figures. Otherwise this machine is measured. Its drive is timed with the weights in
// `model`, or else with a temporary file in the state folder. Throws Error.
Machine CompleteMachine(const Description& description, const EngineOptions& options,
                        const std::optional<std::filesystem::path>& model);

}  // namespace sluice::plan
