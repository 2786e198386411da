#pragma once

#include "engine/engine.h"
#include "weights/integrity/work.h"

// The options of the commands that look after a model's files: place, verify and clean.
namespace sluice {

struct MaintenanceOptions {
  EngineOptions engine;  // It must have a state folder.
  WorkProgress progress = WorkOptions().progress;

  WorkOptions work() const { return {CpuOptionsOf(engine).threads, progress}; }
};

}  // namespace sluice
