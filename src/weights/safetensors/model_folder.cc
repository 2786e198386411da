#include "weights/safetensors/model_folder.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "os/paths.h"
#include "weights/safetensors/derived_buffers.h"
#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

constexpr uint64_t kMaxLfsPointerBytes = 1024;

// A hole of any size is refused: one lost page is wrong weights, and nothing but a checksum tells
// it from zeros that `cp --sparse` or a compressing file system left out.
void CheckNoHole(const File& shard, std::span<const HeaderEntry> entries) {
  const std::optional<ByteRange> hole = shard.FindHole();
  if (!hole) return;
  const auto first = std::ranges::find_if(
      entries, [&](const HeaderEntry& entry) { return entry.range.end() > hole->offset; });
  Refuse(
      "{} has a hole of {} bytes at offset {}{}, as an unfinished download does. Finish the "
      "download, or download it again. If its checksum is right, the file system only stores "
      "zeros this way: pass --allow-holes.",
      shard.path().string(), hole->bytes, hole->offset,
      first == entries.end() ? "" : ", in tensor " + Quoted(first->name));
}

bool IsMatrix(const HeaderEntry& entry) {
  return entry.shape.size() == 2 && entry.shape[0] > 1 && entry.range.bytes > 0 &&
         !IsDerivedBuffer(entry.name);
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

std::vector<std::filesystem::path> ModelFolders(Storage& storage,
                                                const std::filesystem::path& model) {
  const std::string& text = model.native();
  std::error_code ignored;
  if (text.find(':') == std::string::npos || std::filesystem::exists(model, ignored))
    return {model};
  std::vector<std::filesystem::path> folders;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find(':', at), text.size());
    if (end == at) continue;
    if (!std::filesystem::is_directory(folders.emplace_back(text.substr(at, end - at)), ignored)) {
      Refuse("{} is not a folder, but {} names it as one of the model's. Is its drive mounted?",
             folders.back().string(), text);
    }
  }
  if (folders.empty()) return {model};
  const auto first = std::ranges::find_if(
      folders, [&](const auto& folder) { return storage.Open(folder / kConfigFile) != nullptr; });
  if (first != folders.end()) std::rotate(folders.begin(), first, first + 1);
  return folders;
}

std::unique_ptr<File> OpenModelFile(Storage& storage,
                                    std::span<const std::filesystem::path> folders,
                                    std::string_view name) {
  for (const std::filesystem::path& folder : folders) {
    if (std::unique_ptr<File> file = OpenModelFile(storage, folder / name)) return file;
  }
  return nullptr;
}

void CheckOutsideModel(const std::filesystem::path& target, Storage& storage,
                       const std::filesystem::path& model, std::string_view remedy) {
  for (const std::filesystem::path& folder : ModelFolders(storage, model)) {
    if (!LiesWithin(Resolved(target), Resolved(folder))) continue;
    Fail(ErrorKind::kUsage, "{} lies within the model's folder, which is never written. {}",
         target.string(), remedy);
  }
}

std::unique_ptr<File> OpenModelFile(Storage& storage, const std::filesystem::path& path) {
  std::unique_ptr<File> file = storage.Open(path);
  if (file != nullptr && file->size() <= kMaxLfsPointerBytes) {
    RefuseLfsPointer(ReadWholeFile(*file, kMaxLfsPointerBytes), path);
  }
  return file;
}

void CheckFullyWritten(const File& shard, std::span<const HeaderEntry> entries) {
  if (shard.remote()) return;
  CheckNoHole(shard, entries);
  CheckTailIsWritten(shard, entries);
}

}  // namespace sluice
