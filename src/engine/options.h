#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backend/cpu/cpu_backend.h"
#include "model/checkpoint/checkpoint.h"
#include "weights/store/store.h"

namespace sluice {

class ModelRunner;
class Peers;

struct PrefixOptions {
  // Caps on saved prefixes; 0 keeps none there. Absent: a sixteenth of the budget.
  std::optional<uint64_t> memory_bytes;
  uint64_t disk_bytes = 20'000'000'000;
  size_t interval = 4096;  // The least distance between those within one long prompt.
};

struct EngineOptions {
  // For the whole process. Absent, or more than is available: what is available.
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> gpu_memory_bytes;  // Likewise; part of the above if integrated.
  // "cpu", a name in GpuBackends(), or "auto" for a GPU if there is one that works.
  std::string device = "auto";
  SpineForm spine = SpineForm::kExact;
  bool strict = false;  // Prompt rows too have the CPU's bits on a GPU.
  size_t threads = 0;   // 0: one for each usable core.
  std::optional<Isa> isa;
  size_t pass_rows = 0;          // The most rows in one sweep. 0: as many as fit.
  bool preload_experts = false;  // Fill the expert cache with the spine, not as experts are used.
  size_t max_sequences = 32;     // Texts that are computed at once.
  bool always_share = false;     // Every pass takes them all, even where that is slower.
  bool drafts = true;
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
  // Follows the reading of files that are new to the state folder, while the engine is made.
  std::function<void(std::string_view label, double fraction_done)> on_opening;
  // Called after that reading, since a GPU's driver may take minutes to compile the kernels.
  std::function<void()> on_starting_backend = [] {};
  // The storage only simulates the shards, and whoever made it gives the store their checksums.
  bool simulated_files = false;
  // Told of what works, but not as well as it could.
  std::function<void(const std::string&)> warn = [](const std::string&) {};

  bool asks_for_gpu() const { return device != "auto" && device != "cpu"; }
};

// What is free now and not claimed, less some room for others.
uint64_t DefaultBudget(uint64_t claimed_bytes = 0);
// Throws kUsage if they contradict each other.
void CheckSpineOptions(const EngineOptions& options);
CpuOptions CpuOptionsOf(const EngineOptions& options);
// Throws kDevice or kMemory if a GPU that was asked for cannot be used. An integrated GPU's budget
// comes out of the process's, so `options.memory_bytes` is then set to what is left for the host.
std::unique_ptr<Backend> MakeBackend(EngineOptions& options);
// The same, for a caller that only looks at the back end, and plans none of the host's memory.
std::unique_ptr<Backend> MakeBackend(const EngineOptions& options);

}  // namespace sluice
