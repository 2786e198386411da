#include "upkeep/model_files.h"

#include "drives/attach.h"
#include "model/decoder/decoder.h"

namespace sluice {

std::unique_ptr<FileLock> LockUpkeep(const ModelState& state) {
  std::unique_ptr<FileLock> lock = FileLock::TryToTake(state.lock_path());
  if (lock != nullptr) return lock;
  Fail(ErrorKind::kIo, "another `sluice place` or `sluice verify` is at work on {}. Wait for it.",
       state.model_folder().string());
}

Placement LoadOrStartAnew(const ModelState& state, const EngineOptions& options) {
  try {
    return LoadPlacement(*options.storage, state);
  } catch (const Error&) {
    options.warn(fmt::format("{} cannot be read; only the folders named now count.",
                             state.placement_path().string()));
    return {};
  }
}

ModelFiles::ModelFiles(const std::filesystem::path& model, const EngineOptions& options)
    : storage(*options.storage),
      checkpoint(OpenCheckpoint(storage, model, options.checkpoint)),
      state(StateOf(model, options)) {
  for (const std::shared_ptr<const File>& shard : checkpoint.shards) RefuseRemote(*shard);
  shards = SourcesOf(decoder::MakeCatalog(checkpoint));
  // Sums that are damaged are about to be recorded anew.
  AttachSums(storage, state, shards, [](const std::string&) {});
  for (const std::shared_ptr<Source>& shard : shards) {
    if (auto hash = FindPublisherHash(storage, shard->file->path(), options.warn))
      publisher_hashes[shard->name] = std::move(*hash);
  }
  OpenPackedSpine();
}

void ModelFiles::OpenPackedSpine() {
  packed_spine = nullptr;
  try {
    const auto packed = PackedSpine::Open(storage, state, decoder::MakeCatalog(checkpoint), shards);
    if (packed) packed_spine = packed->source;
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
