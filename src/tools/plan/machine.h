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

// Like an RTX 4090.
Gpu DefaultGpu();

// Of machines that are all alike.
struct Network {
  size_t ranks = 1;
  double bytes_per_second = 115e6;  // Gigabit Ethernet.
};

struct Machine {
  uint64_t memory_bytes = 0;  // The budget.
  double memory_bytes_per_second = 0;
  double peak_flops = 0;
  std::vector<double> drives;  // Bytes a second.
  std::optional<uint64_t> disk_bytes;
  std::optional<Gpu> gpu;
  Network network;
  std::vector<std::string> assumptions;  // Where each figure that was not given comes from.
};

// What a user says of a machine, beside the budgets and the device in EngineOptions.
struct Description {
  std::optional<double> memory_bytes_per_second, peak_flops;
  std::vector<double> drives;
  std::optional<uint64_t> disk_bytes;
  std::optional<double> gpu_bytes_per_second, pcie_bytes_per_second, gpu_flops;
  Network network;
};

// Throws kUsage if it is of another machine, and says too little.
void CheckDescription(const Description& description, const EngineOptions& options);

// With a memory speed, the description is of another machine, and usual figures fill its gaps.
// Otherwise this one is measured: its drive by the weights in `model`, or else by a file that is
// written to the state folder for the purpose. Throws Error.
Machine Complete(const Description& description, const EngineOptions& options,
                 const std::optional<std::filesystem::path>& model);

}  // namespace sluice::plan
