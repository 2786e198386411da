#include "integrity/download_recorder.h"

#include "integrity/file_history.h"
#include "integrity/publisher_hash.h"
#include "integrity/scan.h"

namespace sluice {

namespace fs = std::filesystem;

void DownloadRecorder::SetChunkMaps(std::span<const fs::path> folders,
                                    const std::map<std::string, ChunkMap>& maps) {
  for (const fs::path& folder : folders) maps_[folder] = maps;
}

bool DownloadRecorder::Check(const fs::path& path, uint64_t bytes, const std::string& hash,
                             const fs::path& final_path, const std::function<void()>& rename,
                             const std::function<bool(uint64_t)>& go_on) {
  Storage& storage = registry_.storage();
  Source source = {.file = storage.Open(path)};
  if (source.file == nullptr || source.file->size() != bytes) return false;
  const bool is_shard = final_path.extension() == ".safetensors" && bytes > 0;
  const auto maps = is_shard ? maps_.find(final_path.parent_path()) : maps_.end();
  if (maps != maps_.end()) {
    const auto map = maps->second.find(final_path.filename().string());
    source.chunks =
        map != maps->second.end() ? map->second : WholeFileSource("", source.file)->chunks;
  }

  PublisherDigest digest({{hash}}, bytes);
  Work work;
  const auto on_bytes = [&](std::span<const std::byte> part) {
    digest.Add(part);
    work.stopped = !go_on(part.size());
  };
  const std::optional<ScanResult> scan = Scan(source, {.on_bytes = on_bytes}, work);
  if (!scan || digest.Finish().empty()) return false;
  CheckNotRewritten(storage, *source.file);
  rename();

  // Renaming has moved the file's change time, so its stamp is taken anew.
  const std::unique_ptr<File> named = is_shard ? storage.Open(final_path) : nullptr;
  if (named == nullptr) return true;
  if (!scan->sums.empty()) registry_.SaveSums(scan->content, source, scan->sums);
  FileHistory(registry_, *named).Accept(scan->content, hash);
  registry_.Save();
  return true;
}

}  // namespace sluice
