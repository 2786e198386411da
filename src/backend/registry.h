// The one list of GPU back ends. The engine, `--device` and `sluice doctor` know a GPU only by its
// entry here. docs/internals/add-a-backend.md shows how to add one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backend/cpu/cpu_backend.h"

namespace sluice {

struct GpuOptions {
  // The GPU memory for the whole process, including what the driver takes. If it is absent, or more
  // than is free, the budget is what is free.
  std::optional<uint64_t> memory_bytes;
  // Takes the place of `memory_bytes` on an integrated GPU, whose memory is the host's: the part
  // of the process's one budget that the caller has set aside for it.
  std::optional<uint64_t> integrated_bytes;
  CpuOptions cpu;         // For the CPU's share of the weights that the GPU does not hold.
  bool portable = false;  // Use only the instructions that every supported card has.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

struct GpuBackend {
  std::string_view name;  // The value of --device.
  // Whether the machine has such a GPU, usable or not, and this build has the back end.
  bool (*present)();
  // Throws kDevice, with the reason, if the GPU is unusable, or kMemory if the budget is too small.
  std::unique_ptr<Backend> (*make)(const GpuOptions&);
};

// Lists the back ends in the order in which `--device auto` tries them.
std::span<const GpuBackend> GpuBackends();

// Returns the back end that `device` names. For "auto" that is the first one whose GPU is present,
// or else the first of all, whose `make` then says why it cannot be used.
const GpuBackend& GpuBackendFor(std::string_view device);

}  // namespace sluice
