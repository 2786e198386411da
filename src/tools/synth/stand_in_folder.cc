#include "tools/synth/stand_in_folder.h"

#include <fstream>

#include "base/error.h"
#include "base/units.h"
#include "os/output_file.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

// The first marker is written in place, since after a crash the next run would take a temporary
// file for the user's, and refuse the folder.
void WriteMarker(const fs::path& folder, std::string_view kind, const FileNames& files) {
  std::string text = std::string(kind) + "\n";
  for (const std::string& name : files) text += name + "\n";
  const fs::path marker = folder / kStandInFile;
  if (!fs::exists(marker)) return WriteNewFile(marker, text);
  const fs::path temporary = fs::path(marker) += ".new";
  fs::remove(temporary);
  WriteNewFile(temporary, text);
  fs::rename(temporary, marker);
}

// Returns the files of an earlier stand-in in `folder`. A file that is newer than a finished marker
// counts as the user's. Throws kInput if a file of the user's would be replaced or removed.
FileNames FindOwnFiles(const fs::path& folder, const FileNames& wanted) {
  if (!fs::exists(folder)) return {};
  const fs::path marker = folder / kStandInFile;
  if (!fs::is_directory(folder) || (!fs::exists(marker) && !fs::is_empty(folder))) {
    Fail(ErrorKind::kInput, "{} is neither an empty folder nor a stand-in. Name a new folder.",
         folder.string());
  }
  std::ifstream lines(marker);
  std::string kind;
  std::getline(lines, kind);
  FileNames listed;
  for (std::string name; std::getline(lines, name);) listed.insert(name);

  FileNames own;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!listed.contains(name) && !wanted.contains(name)) continue;
    if (!listed.contains(name) || !fs::is_regular_file(entry.symlink_status()) ||
        (kind != kUnfinishedStandIn && entry.last_write_time() > fs::last_write_time(marker))) {
      Fail(ErrorKind::kInput,
           "{} is not as `sluice synth` left it, and would be lost. Move it away, or name a new "
           "folder.",
           entry.path().string());
    }
    own.insert(name);
  }
  return own;
}

void CheckSpace(const fs::path& folder, const FileNames& to_remove, uint64_t bytes) {
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing)) existing = existing.parent_path();
  uint64_t available = fs::space(existing).available;
  for (const std::string& name : to_remove) available += AllocatedBytes(folder / name);
  if (available < bytes) {
    Fail(ErrorKind::kIo, "{} needs {}, but its drive has {} free. Make room, or choose another.",
         folder.string(), FormatSize(bytes), FormatSize(available));
  }
}

}  // namespace

std::string StandInKind(Storage& storage, const fs::path& folder) {
  const std::unique_ptr<File> marker = storage.Open(folder / kStandInFile);
  if (marker == nullptr) return "";
  const std::string text = ReadWholeFile(*marker, kMaxConfigBytes);
  const std::string kind = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  return kind.empty() ? std::string(kUnfinishedStandIn) : kind;
}

void AdjustForStandIn(const std::optional<std::string>& model, EngineOptions& options) {
  if (model.value_or("").empty()) return;
  const auto finished_kind = [](const fs::path& folder) {
    std::string kind = StandInKind(SystemStorage(), folder);
    if (kind != kUnfinishedStandIn) return kind;
    Fail(ErrorKind::kCheckpoint,
         "{} is a stand-in that was not written to the end. Run `sluice synth` on it again.",
         folder.string());
  };
  const bool hollow =
      finished_kind(ModelFolders(SystemStorage(), *model).front()) == kHollowStandIn;
  if (!options.drafter.value_or("").empty()) finished_kind(*options.drafter);
  if (!hollow) return;
  // The point of a hollow checkpoint is to take no room on disk.
  options.checkpoint.mostly_holes = true;
  options.prefixes.disk_bytes = 0;
  if (options.store.packing == Packing::kAuto) options.store.packing = Packing::kMemory;
}

void BeginStandIn(const fs::path& folder, const FileNames& files, uint64_t bytes) {
  const FileNames earlier = FindOwnFiles(folder, files);
  CheckSpace(folder, earlier, bytes);
  fs::create_directories(folder);
  FileNames both = files;
  both.insert(earlier.begin(), earlier.end());
  WriteMarker(folder, kUnfinishedStandIn, both);
  for (const std::string& name : earlier) fs::remove(folder / name);
}

void FinishStandIn(const fs::path& folder, std::string_view kind, const FileNames& files) {
  WriteMarker(folder, kind, files);
}

}  // namespace sluice
