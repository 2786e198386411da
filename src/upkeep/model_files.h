#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "drives/placement.h"
#include "engine/engine.h"
#include "io/file_lock.h"
#include "upkeep/publisher_hash.h"

namespace sluice {

// Throws kIo while another process is placing or verifying the model.
std::unique_ptr<FileLock> LockUpkeep(const ModelState& state);

// The saved placement; or, with a warning, none if it cannot be read.
Placement LoadOrStartAnew(const ModelState& state, const EngineOptions& options);

// A model's files, with the checksums that are recorded for them. No weight is read.
struct ModelFiles {
  ModelFiles(const std::filesystem::path& model, const EngineOptions& options);

  // The shards, and then the packed spine if there is one.
  Sources All() const;
  // Anew: it must agree with the shards' sums.
  void OpenPackedSpine();
  // Those that only images need. A fault is a warning, since text does without them.
  Sources OpenVisionShards(const std::filesystem::path& model, const Warner& warn);

  Storage& storage;
  Checkpoint checkpoint;
  ModelState state;
  Sources shards;
  std::shared_ptr<Source> packed_spine;
  std::map<std::string, PublisherHash> publisher_hashes;  // By source.

 private:
  void AttachWhatIsKnown(const Sources& sources, const Warner& warn);
};

}  // namespace sluice
