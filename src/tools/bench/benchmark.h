#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "engine/request.h"
#include "tools/bench/device_limits.h"

// Speed beside its floor: the time that the bytes or the arithmetic alone would take here.
// The tokens are random. A benchmark runs to its end, whatever the watcher asks.
namespace sluice {

// One that uses neither prefixes nor drafts.
Request RandomRequest(const Engine& engine, size_t prompt_tokens, uint64_t text = 0);

// The part of the spine that is multiplied between a routing and its experts.
double SpinePartDuringReads(const Model& model);

struct MachineLimits {
  std::string backend;
  double memory_bytes_per_second = 0;
  double peak_flops = 0;
  std::optional<DeviceLimits> gpu;
};

// With the device, threads and instruction set that an engine of these options would use.
MachineLimits MeasureMachine(const EngineOptions& options);

// Where a benchmark differs from an ordinary run.
struct Simulation {
  const RouteTrace* routes = nullptr;
  double drive_bytes_per_second = 0;  // Of all drives. 0: measure them.
};

// All for one token.
struct DecodeResult {
  double seconds = 0;  // The median; the mean where the cache makes tokens differ.
  double floor_seconds = 0;
  double waiting_seconds = 0;  // For the drives.
  uint64_t weight_bytes = 0;   // Multiplied.
  uint64_t read_bytes = 0;     // From the drives and used, on average.
  WeightTraffic host_weights;
  double drive_bytes_per_second = 0;  // Measured only if anything was read.
};

DecodeResult BenchmarkDecode(Engine& engine, const MachineLimits& machine, size_t tokens,
                             const Watcher& watcher, const Simulation& simulation = {});

// A token's pass without the routed experts, which leaves the spine and all that is not weights.
DecodeResult BenchmarkSpine(Engine& engine, const MachineLimits& machine, size_t tokens,
                            const Watcher& watcher, const Simulation& simulation = {});

struct PromptResult {
  size_t tokens = 0;
  double seconds = 0;  // With moving the weights that it displaces.
  double waiting_seconds = 0;
  double flops = 0;
  uint64_t read_bytes = 0;  // And used.
  uint64_t sent_bytes = 0;  // To a GPU, for products.
};

PromptResult BenchmarkPrompt(Engine& engine, size_t tokens, const Watcher& watcher,
                             const Simulation& simulation = {});

}  // namespace sluice
