#include "upkeep/model_files.h"

#include <algorithm>

#include "base/rounding.h"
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
  AttachWhatIsKnown(shards, options.warn);
  OpenPackedSpine();
}

void ModelFiles::AttachWhatIsKnown(const Sources& sources, const Warner& warn) {
  // Sums that are damaged are about to be recorded anew.
  AttachSums(storage, state, sources, [](const std::string&) {});
  for (const std::shared_ptr<Source>& source : sources) {
    if (auto hash = FindPublisherHash(storage, source->file->path(), warn))
      publisher_hashes[source->name] = std::move(*hash);
  }
}

Sources ModelFiles::OpenVisionShards(const std::filesystem::path& model, const Warner& warn) {
  if (!checkpoint.sight.present()) return {};
  Sources sources;
  try {
    const VisionCheckpoint vision =
        OpenVision(storage, model, checkpoint.sight.config(), /*allow_holes=*/true);
    for (const std::shared_ptr<const File>& file : vision.shards) {
      const auto same = [&](const auto& source) { return source->file->path() == file->path(); };
      if (std::ranges::any_of(shards, same) || std::ranges::any_of(sources, same)) continue;
      RefuseRemote(*file);
      const Region whole = {{0, RoundUp(file->size(), kPageBytes)}, Use::kLookup};
      sources.push_back(std::make_shared<Source>(
          Source{fmt::format("vision-{:03}", sources.size() + 1), file, ChunkMap({whole})}));
    }
  } catch (const Error& error) {
    warn(fmt::format("this copy can read text, but no images: {}", error.what()));
  }
  AttachWhatIsKnown(sources, warn);
  return sources;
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
