// The settings of an Engine, which a front end fills once, and the choices that follow from them
// alone: the default memory budget and the back end.
#pragma once

#include "backend/registry.h"
#include "model/checkpoint/checkpoint.h"
#include "weights/store/store.h"

namespace sluice {

class ModelRunner;
class Peers;

// The settings of the prefix cache. A cap of 0 keeps no prefix in that place.
struct PrefixOptions {
  std::optional<uint64_t> memory_bytes;  // The cap in memory. Absent: a sixteenth of the budget.
  uint64_t disk_bytes = 20'000'000'000;  // The cap on disk.
  size_t interval = 4096;  // The smallest distance between the breakpoints of one long prompt.
};

struct EngineOptions {
  // The budget of the whole process. If it is absent or too large, the available memory decides.
  std::optional<uint64_t> memory_bytes;
  // The GPU's budget, by the same rule. On an integrated GPU it is a part of `memory_bytes`.
  std::optional<uint64_t> gpu_memory_bytes;
  // "cpu", a name that ParseGpuName takes, or "auto" for the first GPU that is worth using.
  std::string device = "auto";
  GpuMode gpu_mode = GpuMode::kAuto;
  SpineForm spine = SpineForm::kExact;
  bool strict = false;  // Makes a GPU give the CPU's bits in prefill too, as it does in decode.
  size_t threads = 0;   // 0: one for each usable core.
  std::optional<Isa> isa;
  size_t pass_rows = 0;          // The most rows in one sweep. 0: as many as fit.
  bool preload_experts = false;  // Fill the expert cache with the spine, not as experts are used.
  size_t max_sequences = 32;     // The most requests that run at once.
  bool always_share = false;     // Every decode pass takes all sequences, even if that is slower.
  // A sequence leaves a discrete GPU only if it will miss so many passes. For K3 on an H100, its
  // round trip costs about as much as the weights that take its place save in that time.
  double min_swapped_passes = 200;
  bool drafts = true;  // Enables speculative decoding.
  // A DSpark or a small model's folder; empty for none. Absent: the folder `dspark` within the
  // model, if any.
  std::optional<std::filesystem::path> drafter;
  PrefixOptions prefixes;
  // Where checksums, the record of shares, the packed spine and prefixes are kept. Empty: nowhere,
  // and then every start reads all of the model.
  std::filesystem::path state_dir;
  // Where processes claim memory from each other. Empty: this one takes no part.
  std::filesystem::path claims_dir;
  StoreOptions store;
  CheckpointOptions checkpoint;
  Storage* storage = &SystemStorage();
  // If set, it takes the place of `device`.
  std::function<std::unique_ptr<Backend>()> make_backend;
  // If set, it is called once the rest of the engine is there.
  std::function<std::unique_ptr<Peers>(ModelRunner&)> make_peers;
  // Whether other ranks have the experts that its partial files lack, so that none is fetched.
  std::function<bool(const Checkpoint&)> has_only_a_part;
  // Is told of the progress in reading files that are new to the state folder.
  std::function<void(std::string_view label, double fraction_done)> on_opening;
  // Is called before the back end starts, since a GPU's driver may compile kernels for minutes.
  std::function<void()> on_starting_backend = [] {};
  // The storage only simulates the shards, and whoever made it gives the store their checksums.
  bool simulated_files = false;
  // Is told of what works, but not as well as it could.
  std::function<void(const std::string&)> warn = [](const std::string&) {};

  bool asks_for_gpu() const { return device != "auto" && device != "cpu"; }
};

// Returns what this process holds and what is free, less the `claimed_bytes` of other Sluice
// processes and a margin for other programs.
uint64_t DefaultBudget(uint64_t claimed_bytes = 0);
// Returns the budget for `options.memory_bytes`: the default if that is absent, and otherwise as
// much of it as is available.
uint64_t AvailableBudget(const EngineOptions& options, uint64_t claimed_bytes);
// Warns if `budget_bytes` is less than `options` ask for.
void WarnOfSmallerBudget(const EngineOptions& options, uint64_t budget_bytes);
// Says that a unified GPU may use less than `wanted_bytes`, and how to raise that if there is a
// way.
std::string DescribeWorkingSet(const BackendMemory& gpu, uint64_t wanted_bytes);
// Throws kUsage if the spine's form and its packing contradict each other.
void CheckSpineOptions(const EngineOptions& options);
CpuOptions CpuOptionsOf(const EngineOptions& options);
// Throws kDevice or kMemory if a GPU that was asked for cannot be used. An integrated GPU's budget
// comes out of the process's, so `options.memory_bytes` is then set to what is left for the host.
// `model_bytes` is the size of the weights, which decides whether a small working set matters.
std::unique_ptr<Backend> MakeBackend(EngineOptions& options, uint64_t model_bytes = UINT64_MAX);
// Makes the back end for a caller that only looks at it, and plans none of the host's memory.
std::unique_ptr<Backend> MakeBackend(const EngineOptions& options);

}  // namespace sluice
