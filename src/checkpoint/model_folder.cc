#include "checkpoint/model_folder.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "checkpoint/refusal.h"

namespace sluice {
namespace {

constexpr uint64_t kMaxLfsPointerBytes = 1024;

// A hole of any size is refused: one lost page is wrong weights, and nothing but a checksum tells
// it from zeros that `cp --sparse` or a compressing file system left out.
void CheckNoHole(const File& shard, std::span<const HeaderEntry> entries) {
  const std::optional<ByteRange> hole = shard.FindHole();
  if (!hole) return;
  const auto first = std::find_if(entries.begin(), entries.end(), [&](const HeaderEntry& entry) {
    return entry.range.end() > hole->offset;
  });
  Refuse(
      "{} has a hole of {} bytes at offset {}{}, as an unfinished download does. Finish the "
      "download, or download it again. If its checksum is right, the file system only stores "
      "zeros this way: pass --allow-holes.",
      shard.path().string(), hole->bytes, hole->offset,
      first == entries.end() ? "" : ", in tensor " + Quoted(first->name));
}

bool IsMatrix(const HeaderEntry& entry) {
  return entry.shape.size() == 2 && entry.shape[0] > 1 && entry.range.bytes > 0;
}

// Space that a downloader reserved need not show as a hole, but it reads as zeros. A trained
// vector may be all zeros, so the end of the last matrix is what counts.
void CheckTailIsWritten(const File& shard, std::span<const HeaderEntry> entries) {
  const auto last = std::find_if(entries.rbegin(), entries.rend(), IsMatrix);
  if (last == entries.rend() || last->range.end() < kPageBytes) return;
  std::array<std::byte, kPageBytes> page;
  shard.Read(last->range.end() - page.size(), page);
  if (page != std::array<std::byte, kPageBytes>{}) return;
  Refuse(
      "{} ends in zeros (tensor {}), as an unfinished download into reserved space does. Finish "
      "the download, or download it again. If its checksum is right, pass --allow-holes.",
      shard.path().string(), Quoted(last->name));
}

}  // namespace

std::unique_ptr<File> OpenModelFile(Storage& storage, const std::filesystem::path& path) {
  std::unique_ptr<File> file = storage.Open(path);
  if (file != nullptr && file->size() <= kMaxLfsPointerBytes) {
    RefuseLfsPointer(ReadWholeFile(*file, kMaxLfsPointerBytes), path);
  }
  return file;
}

void CheckFullyWritten(const File& shard, std::span<const HeaderEntry> entries) {
  CheckNoHole(shard, entries);
  CheckTailIsWritten(shard, entries);
}

}  // namespace sluice
