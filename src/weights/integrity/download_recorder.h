// Lets `pull` record a shard's checksums in the same read that compares it with its published hash,
// so that the first start has nothing to read.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "weights/drives/chunks.h"
#include "weights/integrity/registry.h"

namespace sluice {

class DownloadRecorder {
 public:
  // With an empty `state_dir` the recorder only compares files, and records nothing.
  explicit DownloadRecorder(const std::filesystem::path& state_dir)
      : registry_(SystemStorage(), state_dir) {}

  // Says how the model in `folders` cuts its shards into chunks, by their names. A shard there that
  // `maps` lacks is a vision tower's or a drafter's. Without this call only a shard's identity is
  // recorded, and the first start reads it again. No Check may be under way.
  void SetChunkMaps(std::span<const std::filesystem::path> folders,
                    const std::map<std::string, ChunkMap>& maps);

  // Whether the file at `path` has `bytes` and the published `hash`. If it has, `rename` is called
  // to move it to `final_path`, and a shard is recorded there. `progress` is told of each part
  // read, and can return false to stop the check, whose result is then false. Any number of threads
  // may call Check at once. Throws kIo.
  bool Check(const std::filesystem::path& path, uint64_t bytes, const std::string& hash,
             const std::filesystem::path& final_path, const std::function<void()>& rename,
             const std::function<bool(uint64_t bytes_read)>& progress);

  // Whether the file was recorded as good once, and has been written or found damaged since.
  bool IsInDoubt(const std::filesystem::path& path);

  // Why checksums could not be recorded. Empty if they were.
  std::string write_fault() const { return registry_.write_fault(); }

 private:
  Registry registry_;
  std::map<std::filesystem::path, std::map<std::string, ChunkMap>> maps_;  // By folder.
};

}  // namespace sluice
