#include "weights/integrity/download_recorder.h"

#include "weights/integrity/file_history.h"
#include "weights/integrity/publisher_hash.h"
#include "weights/integrity/scan.h"
#include "weights/integrity/small_files.h"

namespace sluice {

namespace fs = std::filesystem;

void DownloadRecorder::SetChunkMaps(std::span<const fs::path> folders,
                                    const std::map<std::string, ChunkMap>& maps) {
  for (const fs::path& folder : folders) maps_[folder] = maps;
}

bool DownloadRecorder::IsInDoubt(const fs::path& path) {
  const std::unique_ptr<File> file = registry_.storage().Open(path);
  if (file == nullptr) return true;
  const FileHistory history(registry_, *file);
  const std::optional<FileHistory::Entry> earlier = history.Earlier();
  return earlier && (!history.untouched() || earlier->record.refused_content != 0);
}

bool DownloadRecorder::Check(const fs::path& path, uint64_t bytes, const std::string& hash,
                             const fs::path& final_path, const std::function<void()>& rename,
                             const std::function<bool(uint64_t)>& progress) {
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
    work.stopped = !progress(part.size());
  };
  const std::optional<ScanResult> scan = Scan(source, {.on_bytes = on_bytes}, work);
  if (!scan || digest.Finish().empty()) return false;
  CheckNotRewritten(storage, *source.file);
  rename();

  if (!is_shard && !IsCheckedSmallFile(final_path.filename().native())) return true;
  // Renaming has moved the file's change time, so its stamp is taken anew.
  const std::unique_ptr<File> named = storage.Open(final_path);
  if (named == nullptr) return true;
  // Another model may have had this folder before, with files that this one does not have.
  if (!is_shard) ForgetMissingSmallFiles(registry_, final_path.parent_path());
  if (!scan->sums.empty()) registry_.SaveSums(scan->content, source, scan->sums);
  FileHistory(registry_, *named).Accept(scan->content, hash);
  registry_.Save();
  return true;
}

}  // namespace sluice
