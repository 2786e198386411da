// The options of the commands that maintain a model's files: `place` and `verify`.
#pragma once

#include "engine/engine.h"
#include "weights/integrity/work.h"

namespace sluice {

struct MaintenanceOptions {
  EngineOptions engine;  // Its `state_dir` must be set.
  WorkProgress progress = WorkOptions().progress;

  WorkOptions work() const { return {CpuOptionsOf(engine).threads, progress}; }
};

}  // namespace sluice
