// Runs passes of one model in short steps, loads its weights, and counts the work. A scheduler
// decides what goes into a pass, and the runner executes it.
#pragma once

#include "base/stopwatch.h"
#include "engine/route_trace.h"
#include "engine/runtime.h"
#include "engine/stats.h"
#include "model/pass.h"

namespace sluice {

enum class Task { kPacking, kSpine, kExperts, kPrompt };

// How a caller follows and stops long work. Both are called on its thread, a few times a second.
struct Watcher {
  std::function<void(Task, double fraction_done)> progress = [](Task, double) {};
  std::function<bool()> stop_requested = [] { return false; };
};

// One thread at a time may use it.
class ModelRunner {
 public:
  // Both must outlive the runner.
  ModelRunner(Runtime& runtime, const Model& model)
      : runtime_(runtime), store_(runtime.store), model_(model) {}

  const Checkpoint& checkpoint() const { return runtime_.checkpoint; }
  const Model& model() const { return model_; }
  Backend& backend() const { return *runtime_.backend; }
  Store& store() const { return store_; }
  // The first call opens the vision tower. Throws kInput if the model has none, or kCheckpoint.
  const VisionCheckpoint& vision();
  RouteShape route_shape() const;
  Precision prompt_precision() const;
  // All work and reads since the model was opened.
  PhaseStats Totals() const;

  // Each of these three returns false if it was stopped, and can then be called again.
  bool WriteSpine(const Watcher& watcher);  // Writes the packed spine, if that is due.
  bool Load(const Watcher& watcher);        // Calls WriteSpine, and reads the resident weights.
  // Reads `experts`, which has a list for each layer, into the expert cache as far as it has room.
  bool LoadExperts(std::span<const std::vector<uint32_t>> experts, const Watcher& watcher);

  // Works on the pass, or waits for its weights, for a fraction of a second. Returns false if it
  // waited. With `brief`, a small model's step is no longer than the prefill of a short prompt,
  // which may be waiting for it.
  bool Step(Pass& pass, bool brief = false);
  // Calls `work` with the number of operations that fit into one step. `work` returns how many it
  // has done, and Pace returns the same.
  double Pace(const std::function<double(double flops)>& work);

 private:
  bool Repeat(Task task, const Watcher& watcher, const std::function<Spine::Progress()>& step);
  bool Preload(const Watcher& watcher);

  Runtime& runtime_;
  Store& store_;
  const Model& model_;
  std::optional<VisionCheckpoint> vision_;
  bool preloaded_ = false;
  Stopwatch age_;
  double flops_ = 0;
  // The speed of recent steps decides the size of the next.
  double recent_flops_ = 1e9;
  double recent_seconds_ = 0.02;
};

}  // namespace sluice
