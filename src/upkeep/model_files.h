#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "engine/engine.h"
#include "io/file_lock.h"

namespace sluice {

// Throws kUsage if the options name no state folder.
ModelState StateOf(const std::filesystem::path& model, const EngineOptions& options);

// Throws kIo while another process is placing or verifying the model.
std::unique_ptr<FileLock> LockUpkeep(const ModelState& state);

// A model's files, with the checksums that are recorded for them. No weight is read.
struct ModelFiles {
  ModelFiles(const std::filesystem::path& model, const EngineOptions& options);

  // The shards, and then the packed spine if there is one.
  Sources All() const;

  Storage& storage;
  Checkpoint checkpoint;
  ModelState state;
  Sources shards;
  std::shared_ptr<Source> packed_spine;
};

}  // namespace sluice
