// What `place`, `verify` and `clean` have in common: their options, a model's checked files, and
// the lock on its state folder.
#pragma once

#include <filesystem>
#include <memory>

#include "engine/engine.h"
#include "model/checked_model.h"
#include "os/file_lock.h"
#include "weights/drives/placement.h"
#include "weights/integrity/work.h"

namespace sluice {

struct MaintenanceOptions {
  EngineOptions engine;  // Its `state_dir` must be set.
  WorkProgress progress = WorkOptions().progress;

  WorkOptions work() const { return {CpuOptionsOf(engine).threads, progress}; }
};

// Throws kUsage if the options name no state folder.
void RequireStateDir(const EngineOptions& options);

// Calls CheckedModel::Open, which reports to `options.progress`. Returns null if stopped.
std::unique_ptr<CheckedModel> OpenForMaintenance(const std::filesystem::path& model,
                                                 const MaintenanceOptions& options, CheckMode mode);

// Throws kIo while another process is placing or verifying the model.
std::unique_ptr<FileLock> LockMaintenance(const StateDir& state);

// Returns the saved placement. If that cannot be read, it warns and returns an empty one.
Placement LoadOrStartAnew(const StateDir& state, const EngineOptions& options);

// The files that shares are cut from, with their checksums.
struct ModelFiles {
  // `model` must outlive the ModelFiles.
  ModelFiles(Storage& own_storage, const CheckedModel& model, StateDir own_state);

  // Returns the shards, followed by the packed spine if there is one.
  Sources All() const;

  Storage& storage;
  const Checkpoint& checkpoint;
  StateDir state;
  Sources shards;
  std::shared_ptr<Source> packed_spine;  // Null unless it was made from these very shards.
};

}  // namespace sluice
