#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backend/cpu/cpu_backend.h"
#include "base/memory_budget.h"
#include "checkpoint/checkpoint.h"
#include "engine/route_trace.h"
#include "model/model.h"
#include "model/pass.h"
#include "store/store.h"

namespace sluice {

struct EngineOptions {
  // For the whole process. Absent, or more than is available: what is available.
  std::optional<uint64_t> memory_bytes;
  size_t threads = 0;  // 0: one for each usable core.
  std::optional<Isa> isa;
  size_t pass_rows = 0;          // The most rows in one sweep. 0: as many as fit.
  bool preload_experts = false;  // Fill the expert cache with the spine, not as experts are used.
  // Where checksums, the record of shares and the packed spine are kept. Empty: nowhere.
  std::filesystem::path state_dir;
  StoreOptions store;
  CheckpointOptions checkpoint;
  Storage* storage = &SystemStorage();
  // Told of what works, but not as well as it could.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

CpuOptions CpuOptionsOf(const EngineOptions& options);
// Throws kUsage if the options name no state folder, or one within the model.
ModelState StateOf(const std::filesystem::path& model, const EngineOptions& options);

enum class Task { kPacking, kSpine, kExperts, kPrompt };

// How a caller follows and stops long work. Both are called on its thread, a few times a second.
struct Watcher {
  std::function<void(Task, double fraction_done)> progress = [](Task, double) {};
  std::function<bool()> stop_requested = [] { return false; };
};

// An open model, with the memory, threads and drives that run it. Session is how to use it.
// One thread at a time may use an engine and its sessions.
class Engine {
 public:
  // Checks the files and reads the small tensors. `model` is as ModelFolders takes it. Throws
  // Error.
  Engine(const std::filesystem::path& model, EngineOptions options);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Model& model() const { return model_; }
  RouteShape route_shape() const;
  Backend& backend() { return *backend_; }
  Store& store() { return store_; }
  const EngineOptions& options() const { return options_; }
  uint64_t memory_bytes() const { return memory_bytes_; }

  // What sessions claim their memory from; the store gets the rest. The first call sets aside all
  // that the process holds by then, so a caller's own large things should be made before it.
  MemoryBudget& budget();
  // Throws kMemory, with the numbers, unless `claim` could grow to `bytes`.
  void CheckRoom(const MemoryBudget::Claim& claim, uint64_t bytes, const std::string& purpose);
  // Resizes the claim, and the store with it, for a pass of so many rows. Call it before
  // allocating, or after freeing.
  void Resize(MemoryBudget::Claim& claim, uint64_t bytes, size_t pass_rows);

  // Each returns false if it was stopped, and can then be called again.
  bool WriteSpine(const Watcher& watcher);  // If that is due. Load does it too.
  bool Load(const Watcher& watcher);
  // `after_step` is called as often as stop_requested.
  bool Run(Pass& pass, const Watcher& watcher, const std::function<void()>& after_step);

 private:
  bool Repeat(Task task, const Watcher& watcher, const std::function<Spine::Progress()>& step);
  bool LoadExperts(const Watcher& watcher);

  EngineOptions options_;
  uint64_t memory_bytes_;
  Checkpoint checkpoint_;
  std::unique_ptr<Backend> backend_;
  Store store_;
  Model model_;
  uint64_t fixed_bytes_ = 0;  // The program, the small tensors and the back end.
  std::optional<MemoryBudget> budget_;
  bool preloaded_ = false;
  // Of recent steps, which size the next.
  double recent_flops_ = 1e9;
  double recent_seconds_ = 0.02;
};

}  // namespace sluice
