#include "tools/maintenance/model_files.h"

#include "engine/runtime.h"
#include "model/decoder.h"

namespace sluice {

void RequireStateDir(const EngineOptions& options) {
  if (options.state_dir.empty())
    Fail(ErrorKind::kUsage, "there is no state folder. Set HOME, or pass --state-dir.");
}

std::unique_ptr<CheckedModel> OpenForMaintenance(const std::filesystem::path& model,
                                                 const MaintenanceOptions& options,
                                                 CheckMode mode) {
  RequireStateDir(options.engine);
  OpenOptions open = OpenOptionsOf(options.engine);
  open.work.progress = options.progress;
  return CheckedModel::Open(model, std::move(open), mode);
}

std::unique_ptr<FileLock> LockMaintenance(const StateDir& state) {
  std::unique_ptr<FileLock> lock = FileLock::TryToTake(state.lock_path());
  if (lock != nullptr) return lock;
  Fail(ErrorKind::kIo,
       "another `sluice place` or `sluice verify` is at work on this model, and holds {}. Wait for "
       "it.",
       state.lock_path().string());
}

Placement LoadOrStartAnew(const StateDir& state, const EngineOptions& options) {
  try {
    return LoadPlacement(*options.storage, state);
  } catch (const Error&) {
    options.warn(fmt::format("{} cannot be read; only the folders named now count.",
                             state.placement_path().string()));
    return {};
  }
}

ModelFiles::ModelFiles(Storage& own_storage, const CheckedModel& model, StateDir own_state)
    : storage(own_storage),
      checkpoint(model.checkpoint()),
      state(std::move(own_state)),
      shards(model.shards()) {
  try {
    const auto packed = PackedSpine::Open(storage, state, MakeCatalog(checkpoint), shards);
    if (packed) packed_spine = packed->source;
  } catch (const Error&) {
    // A packed spine that cannot be read is as good as none, and the next start writes it anew.
  }
}

Sources ModelFiles::All() const {
  Sources all = shards;
  if (packed_spine) all.push_back(packed_spine);
  return all;
}

}  // namespace sluice
