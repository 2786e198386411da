#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "os/file_lock.h"
#include "weights/hub/repository.h"
#include "weights/safetensors/expert_spot.h"

namespace sluice::hub {

// What a folder is being filled with. It pins the commit for every later pull and fetch.
struct Manifest {
  Repository repository;
  size_t folders = 1;                  // That the shards are spread over.
  std::optional<uint64_t> keep_bytes;  // If present, missing experts come on demand.
  std::optional<SpotRange> experts;    // If present, the folder is a rank's, and has these.
};

// Absent if there is none. These three throw kIo.
std::optional<Manifest> LoadManifest(const std::filesystem::path& folder);
// And SHA256SUMS, unless the folder has one.
void SaveManifest(const std::filesystem::path& folder, const Manifest& manifest);
// One process at a time may use a folder's partial files, since it may drop ranges from them.
std::unique_ptr<FileLock> LockFolder(const std::filesystem::path& folder);
bool IsLocked(const std::filesystem::path& folder);

}  // namespace sluice::hub
