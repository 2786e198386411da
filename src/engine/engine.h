#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "base/stopwatch.h"
#include "engine/options.h"
#include "engine/route_trace.h"
#include "engine/speculative/small_drafter.h"
#include "engine/stats.h"
#include "model/checkpoint/checkpoint.h"
#include "model/dspark/dspark.h"
#include "model/model.h"
#include "model/pass.h"
#include "os/memory_claim.h"
#include "weights/store/store.h"

namespace sluice {

class CheckedModel;

enum class Task { kPacking, kSpine, kExperts, kPrompt };

// How a caller follows and stops long work. Both are called on its thread, a few times a second.
struct Watcher {
  std::function<void(Task, double fraction_done)> progress = [](Task, double) {};
  std::function<bool()> stop_requested = [] { return false; };
};

// An open model, with the memory, threads and drives that run it. Scheduler and Session are how
// to use it. One thread at a time may use an engine and those.
class Engine {
 public:
  // Checks the files and reads the small tensors. Files that are new to the state folder are read
  // whole, for their checksums. `model` is as ModelFolders takes it. Throws Error.
  Engine(const std::filesystem::path& model, EngineOptions options);
  ~Engine();

  const Checkpoint& checkpoint() const { return checkpoint_; }
  // Equal for two engines exactly if they run the same config and weights.
  uint64_t identity() const;
  const Model& model() const { return model_; }
  // At least one of these two is null.
  Dspark* drafter() { return drafter_.get(); }
  SmallDrafter* small_drafter() { return small_drafter_.get(); }
  // Opened by the first call. Throws kInput if the model has none, or kCheckpoint.
  const VisionCheckpoint& vision();
  const std::optional<StateDir>& state() const { return state_; }
  RouteShape route_shape() const;
  Backend& backend() { return *backend_; }
  Store& store() { return store_; }
  const EngineOptions& options() const { return options_; }
  uint64_t memory_bytes() const { return memory_bytes_; }
  Precision prompt_precision() const;
  PhaseStats Totals();

  // What schedulers claim their memory from; the store gets the rest. The first call sets aside all
  // that the process holds by then, so a caller's own large things should be made before it.
  MemoryBudget& budget();
  // Throws kMemory, with the numbers, unless `claim` could grow to `size`.
  void CheckRoom(const MemoryBudget::Claim& claim, const MemorySize& size,
                 const std::string& purpose);
  // Resizes the claim, and the store with it, for a pass of so many rows. Call it before
  // allocating, or after freeing.
  void Resize(MemoryBudget::Claim& claim, const MemorySize& size, size_t pass_rows);

  // Each returns false if it was stopped, and can then be called again.
  bool WriteSpine(const Watcher& watcher);  // If that is due. Load does it too.
  bool Load(const Watcher& watcher);
  // Offers the cache these experts of each layer.
  bool LoadExperts(std::span<const std::vector<uint32_t>> experts, const Watcher& watcher);
  // Works on the pass, or waits for its weights, for a fraction of a second. False if it waited.
  bool Step(Pass& pass);
  // Gives `work` the operations that take such a fraction. Both return how many were done.
  double Pace(const std::function<double(double flops)>& work);

 private:
  bool Repeat(Task task, const Watcher& watcher, const std::function<Spine::Progress()>& step);
  bool Preload(const Watcher& watcher);
  Place PlaceForDrafter(uint64_t bytes) const;  // Throws kMemory if there is none.
  void LoadDrafter(const std::filesystem::path& folder);

  EngineOptions options_;
  std::unique_ptr<CheckedModel> files_;
  const Checkpoint& checkpoint_;
  std::optional<VisionCheckpoint> vision_;
  std::unique_ptr<Backend> backend_;
  std::optional<MemoryClaim> claim_;
  uint64_t memory_bytes_;
  std::optional<StateDir> state_;
  Store store_;
  Model model_;
  std::unique_ptr<Peers> peers_;
  std::unique_ptr<Dspark> drafter_;
  std::unique_ptr<SmallDrafter> small_drafter_;
  MemorySize fixed_;  // The program, the small tensors and the back end.
  std::optional<MemoryBudget> budget_;
  bool preloaded_ = false;
  Stopwatch age_;
  double flops_ = 0;
  // Of recent steps, which size the next.
  double recent_flops_ = 1e9;
  double recent_seconds_ = 0.02;
};

}  // namespace sluice
