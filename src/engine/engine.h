// An open model, with the memory, threads and drives that run it. Engine only builds and owns the
// parts: a front end makes one, and hands each part to the code that uses it. Scheduler and Session
// answer requests with it.
#pragma once

#include "engine/memory_planner.h"
#include "engine/model_runner.h"
#include "engine/speculative/small_drafter.h"
#include "model/dspark/dspark.h"

namespace sluice {

// One thread at a time may use an engine and its parts.
class Engine {
 public:
  // Opens the model as Runtime does, and reads its small tensors and its drafter. Throws Error.
  Engine(const std::filesystem::path& model, EngineOptions given);

  const EngineOptions& options() const { return runtime_.options; }
  const Checkpoint& checkpoint() const { return runtime_.checkpoint; }
  // It is equal for two engines exactly if they run the same config and weights.
  uint64_t identity() const { return runtime_.files->identity(); }
  const std::optional<StateDir>& state() const { return runtime_.state; }
  Backend& backend() { return *runtime_.backend; }
  Store& store() { return runtime_.store; }
  const Model& model() const { return model_; }
  ModelRunner& runner() { return runner_; }
  MemoryPlanner& memory() { return memory_; }
  // The draft model for speculative decoding, if any. At least one of these two is null.
  Dspark* drafter() { return drafters_.dspark.get(); }
  SmallDrafter* small_drafter() { return drafters_.small.get(); }

 private:
  struct Drafters {
    explicit Drafters(Runtime& runtime);

    std::unique_ptr<Dspark> dspark;
    std::unique_ptr<SmallDrafter> small;
  };

  Runtime runtime_;
  Drafters drafters_;
  Model model_;
  std::unique_ptr<Peers> peers_;
  ModelRunner runner_;
  MemoryPlanner memory_;
};

}  // namespace sluice
