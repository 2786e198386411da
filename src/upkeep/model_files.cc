#include "upkeep/model_files.h"

#include "checkpoint/model_folder.h"
#include "drives/attach.h"
#include "model/kimi/kimi.h"

namespace sluice {

ModelState StateOf(const std::filesystem::path& model, const EngineOptions& options) {
  if (options.state_dir.empty()) {
    Fail(ErrorKind::kUsage, "there is no folder for checksums. Set HOME, or pass --state-dir.");
  }
  return {options.state_dir, ModelFolders(*options.storage, model).front()};
}

std::unique_ptr<FileLock> LockUpkeep(const ModelState& state) {
  std::unique_ptr<FileLock> lock = FileLock::TryToTake(state.lock_path());
  if (lock != nullptr) return lock;
  Fail(ErrorKind::kIo, "another `sluice place` or `sluice verify` is at work on {}. Wait for it.",
       state.model_folder().string());
}

ModelFiles::ModelFiles(const std::filesystem::path& model, const EngineOptions& options)
    : storage(*options.storage),
      checkpoint(OpenCheckpoint(storage, model, options.checkpoint)),
      state(StateOf(model, options)) {
  const Catalog catalog = kimi::MakeCatalog(checkpoint);
  shards = SourcesOf(catalog);
  // Sums that are damaged are about to be recorded anew.
  AttachSums(storage, state, shards, [](const std::string&) {});
  try {
    if (const auto packed = PackedSpine::Open(storage, state, catalog))
      packed_spine = packed->source;
  } catch (const Error&) {
    storage.Remove(PackedSpinePath(state));
  }
}

Sources ModelFiles::All() const {
  Sources all = shards;
  if (packed_spine) all.push_back(packed_spine);
  return all;
}

}  // namespace sluice
