// Measures decode and prefill for `sluice bench`. Each time comes with its floor: what moving the
// bytes, or the arithmetic, would take alone on this machine. The tokens are random. A benchmark
// reports progress to its watcher, but runs to its end even if the watcher asks to stop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/trace.h"
#include "engine/engine.h"
#include "engine/request.h"
#include "tools/bench/device_limits.h"

namespace sluice {

// Returns a request for a random prompt, which `seed` decides. It uses neither the prefix cache nor
// speculative decoding.
Request RandomRequest(const Engine& engine, size_t prompt_tokens, uint64_t seed = 0);

// The fraction of the spine's arithmetic that lies between a layer's routing and its routed
// experts, and so can overlap with the reads of those experts.
double SpineFractionDuringReads(const Model& model);

// The measured ceilings of the host, and of its discrete GPU if one is used. A unified GPU takes
// the CPU's place, so the two speeds are then its own.
struct MachineLimits {
  std::string backend;
  double memory_bytes_per_second = 0;
  double peak_flops = 0;
  std::optional<DeviceLimits> gpu;
  std::optional<uint64_t> working_set_bytes;  // What a unified GPU may use. Absent without one.
};

// Measures with the device, threads and instruction set that an engine with `options` would use.
MachineLimits MeasureMachine(const EngineOptions& options);

// What a benchmark sets in place of a real model's routes, real drives and a real context.
struct Simulation {
  const RouteTrace* routes = nullptr;  // If null, the model's routers choose the experts.
  double drive_bytes_per_second = 0;   // The sum over all drives. If 0, they are measured.
  const Snapshot* context = nullptr;   // The state that the sequence starts from, if any.
  uint64_t seed = 0;                   // It decides the tokens.
};

// The times and bytes are those of one token.
struct DecodeResult {
  // The median, or the mean if there were both hits and misses in the expert cache.
  double seconds = 0;
  double floor_seconds = 0;
  double waiting_seconds = 0;  // The time spent waiting for the drives.
  uint64_t weight_bytes = 0;   // The weights that go through a matmul.
  uint64_t read_bytes = 0;     // The mean bytes read from the drives, without wasted prefetches.
  uint64_t wasted_bytes = 0;
  WeightTraffic host_weights;
  double drive_bytes_per_second = 0;  // Measured only if anything was read.
  double busy_bytes_per_second = 0;   // The sum of what each drive gave while it had reads.
  std::vector<trace::Event> events;
};

// With `traced`, one more token follows the timed ones, and its events are returned.
DecodeResult BenchmarkDecode(Engine& engine, const MachineLimits& machine, size_t tokens,
                             const Watcher& watcher, const Simulation& simulation = {},
                             bool traced = false);

// Times a decode pass of `rows` rows without the routed experts. That leaves the spine's matmuls,
// and the operations that have no weights.
DecodeResult BenchmarkSpine(Engine& engine, const MachineLimits& machine, size_t passes,
                            size_t rows, const Watcher& watcher, const Simulation& simulation = {});

struct PrefillResult {
  size_t tokens = 0;
  double seconds = 0;  // This includes moving the weights that the prompt displaces.
  double waiting_seconds = 0;
  double flops = 0;
  uint64_t read_bytes = 0;  // The bytes read from the drives, without wasted prefetches.
  uint64_t sent_bytes = 0;  // The weights uploaded to a GPU for its matmuls.
  std::vector<trace::Event> events;
};

PrefillResult BenchmarkPrefill(Engine& engine, size_t tokens, const Watcher& watcher,
                               const Simulation& simulation = {}, bool traced = false);

}  // namespace sluice
