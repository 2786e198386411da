#include "upkeep/remove.h"

#include <algorithm>

#include "io/output_file.h"
#include "io/paths.h"
#include "upkeep/share_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMovedHint = "If the model has moved, name the path that it had.";

}  // namespace

uint64_t RemoveShares(const fs::path& model, std::span<const fs::path> folders,
                      const EngineOptions& options) {
  Storage& storage = *options.storage;
  const ModelState state = StateOf(model, options);
  std::error_code ignored;
  if (folders.empty() && !fs::exists(state.placement_path(), ignored)) {
    Fail(ErrorKind::kInput, "no shares of {} are recorded in {}. {}", model.string(),
         options.state_dir.string(), kMovedHint);
  }
  const std::unique_ptr<FileLock> lock = LockUpkeep(state);
  Placement placement = LoadOrStartAnew(state, options);
  std::vector<fs::path> doomed;
  for (const fs::path& folder : folders) {
    doomed.push_back(Resolved(folder));
    if (std::ranges::count(placement.folders, doomed.back(), &Placement::Folder::path) == 0 &&
        !fs::exists(state.ShareFolder(doomed.back()), ignored)) {
      Fail(ErrorKind::kInput, "{} holds no share of {}. {}", folder.string(), model.string(),
           kMovedHint);
    }
  }
  for (const Placement::Folder& folder : placement.folders) {
    if (folders.empty()) doomed.push_back(folder.path);
    if (std::ranges::count(doomed, folder.path) == 0 || DriveIsPresent(storage, folder)) continue;
    options.warn(fmt::format("the drive of {} is away. Delete {} there when it is back.",
                             folder.path.string(), state.ShareFolder(folder.path).string()));
  }

  // The record first: a kill then leaves only files that nothing looks for.
  std::erase_if(placement.folders,
                [&](const auto& folder) { return std::ranges::count(doomed, folder.path) != 0; });
  placement.planned = false;
  placement.advice.clear();
  placement.folders.empty() ? storage.Remove(state.placement_path())
                            : SavePlacement(storage, state, placement);
  uint64_t freed = 0;
  for (const fs::path& folder : doomed) {
    for (const fs::path& path : FilesOfShare(state, folder)) {
      freed += AllocatedBytes(path);
      storage.Remove(path);
    }
    std::error_code holds_other_files;
    fs::remove(state.ShareFolder(folder), holds_other_files);
  }
  return freed;
}

}  // namespace sluice
