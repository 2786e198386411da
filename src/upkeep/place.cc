#include "upkeep/place.h"

#include <algorithm>
#include <set>

#include "checkpoint/model_folder.h"
#include "engine/session.h"
#include "io/output_file.h"
#include "io/paths.h"
#include "upkeep/share_folder.h"
#include "upkeep/share_layout.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

Placement LoadOrStartAnew(const ModelState& state, const EngineOptions& options) {
  try {
    return LoadPlacement(*options.storage, state);
  } catch (const Error&) {
    options.warn(fmt::format("{} cannot be read; only the folders named now count.",
                             state.placement_path().string()));
    return {};
  }
}

void CheckTarget(const fs::path& folder, std::span<const fs::path> model_folders) {
  for (const fs::path& model_folder : model_folders) {
    if (!LiesWithin(folder, Resolved(model_folder))) continue;
    Fail(ErrorKind::kUsage,
         "{} lies within the model's folder, which is never written. Name another.",
         folder.string());
  }
  std::error_code ignored;
  const bool exists = fs::exists(folder, ignored);
  if (fs::is_directory(exists ? folder : folder.parent_path(), ignored)) return;
  Fail(ErrorKind::kInput, "{} {}", folder.string(),
       exists ? "is not a folder."
              : "does not exist, nor the folder above it. Is its drive mounted?");
}

// Returns whether the folders are still the same.
bool UpdateFolders(Placement& placement, const fs::path& model,
                   std::span<const PlaceTarget> targets, const EngineOptions& options) {
  Storage& storage = *options.storage;
  bool same = true;
  for (const auto& [named, limit_bytes] : targets) {
    const fs::path path = Resolved(named);
    CheckTarget(path, ModelFolders(storage, model));
    auto folder = std::ranges::find(placement.folders, path, &Placement::Folder::path);
    if (folder == placement.folders.end()) {
      folder = placement.folders.insert(folder, {.path = path});
      same = false;
    }
    folder->mount = storage.SpaceAt(path).mount;
    folder->limit_bytes = limit_bytes;
  }
  const size_t gone = std::erase_if(placement.folders, [&](const Placement::Folder& folder) {
    std::error_code ignored;
    if (DriveIsPresent(storage, folder) &&
        (fs::is_directory(folder.path, ignored) || !placement.finished ||
         std::ranges::any_of(targets,
                             [&](auto& t) { return Resolved(t.folder) == folder.path; }))) {
      return false;
    }
    options.warn(fmt::format("{} is gone, and is left out. Name it again when it is back.",
                             folder.path.string()));
    return true;
  });
  return same && gone == 0;
}

// The part of the spine that would stream. If any would, it has the packed spine written.
std::optional<double> StreamedPart(const fs::path& model, const UpkeepOptions& options) {
  EngineOptions plain = options.engine;
  plain.store.use_shares = false;
  Engine engine(model, plain);
  Session session(engine);
  session.Plan(1);
  const SpinePlan& plan = engine.store().spine().plan();
  bool go_on = true;
  const Watcher watcher = {
      .progress = [&](Task, double done) { go_on = options.progress("Packing the spine", done); },
      .stop_requested = [&] { return !go_on; }};
  if (plan.streamed_bytes > 0 && !engine.WriteSpine(watcher)) return std::nullopt;
  return plan.streamed_part();
}

struct Copying {
  Source* source;
  std::vector<const Placement::Folder*> folders;
};

// Removes every file that the placement does not call for, and lists those that it lacks.
std::vector<Copying> ClearTheWay(const ModelFiles& files, const Sources& sources,
                                 const Placement& placement) {
  std::vector<Copying> copyings;
  std::set<fs::path> good;
  for (const std::shared_ptr<Source>& source : sources) {
    Copying copying = {source.get()};
    for (const Placement::Folder& folder : placement.folders) {
      if (folder.CutOf(*source).empty()) continue;
      if (OpenPlannedShare(files, folder, *source)) {
        good.insert(files.state.SharePath(folder.path, *source));
      } else {
        copying.folders.push_back(&folder);
      }
    }
    if (source->sums.empty() || !copying.folders.empty()) copyings.push_back(std::move(copying));
  }
  for (const Placement::Folder& folder : placement.folders) {
    for (const fs::path& path : FilesOfShare(files.state, folder.path)) {
      if (!good.contains(path)) files.storage.Remove(path);
    }
  }
  return copyings;
}

// Returns the bytes written, unless it was stopped.
std::optional<uint64_t> Realize(const ModelFiles& files, const Sources& sources,
                                Placement& placement, const UpkeepOptions& options) {
  placement.finished = false;
  SavePlacement(files.storage, files.state, placement);
  const std::vector<Copying> copyings = ClearTheWay(files, sources, placement);
  uint64_t to_read = 0, to_write = 0;
  for (const auto& [source, folders] : copyings) {
    to_read += source->file->size();
    for (const Placement::Folder* folder : folders) {
      to_write += ShareMap(source->chunks, folder->CutOf(*source)).file_bytes();
    }
  }
  if (!RunWork(options, "Writing shares", copyings.size(), to_read, [&](size_t i, Work& work) {
        WriteShares(files, *copyings[i].source, copyings[i].folders, work);
      })) {
    return std::nullopt;
  }
  placement.finished = true;
  SavePlacement(files.storage, files.state, placement);
  return to_write;
}

}  // namespace

std::optional<PlaceReport> Place(const fs::path& model, std::span<const PlaceTarget> targets,
                                 const UpkeepOptions& options) {
  const ModelState state = StateOf(model, options.engine);
  // A wrong name must leave nothing behind, not even a lock.
  OpenCheckpoint(*options.engine.storage, model, options.engine.checkpoint);
  const std::unique_ptr<FileLock> lock = LockUpkeep(state);
  Placement placement = LoadOrStartAnew(state, options.engine);
  if (targets.empty() && placement.folders.empty()) {
    Fail(ErrorKind::kUsage, "{} has no shares yet. Name a folder on each further drive.",
         model.string());
  }
  const bool same_folders = UpdateFolders(placement, model, targets, options.engine);
  const std::optional<double> streamed = StreamedPart(model, options);
  if (!streamed) return std::nullopt;

  const ModelFiles files(model, options.engine);
  const bool from_packed =
      *streamed > 0 && files.packed_spine && options.engine.store.packing == Packing::kAuto;
  const Sources sources = from_packed ? files.All() : files.shards;
  const auto drives = SurveyDrives(files, sources, placement.folders, options);
  if (!drives) return std::nullopt;
  const MoeConfig& moe = files.checkpoint.config.moe;
  const ShareLayout layout(sources, *drives,
                           {.experts = static_cast<double>(moe.top_k) /
                                       static_cast<double>(std::max<size_t>(moe.experts, 1)),
                            .spine = *streamed,
                            .packed_spine = from_packed ? files.packed_spine.get() : nullptr});
  layout.Update(placement, same_folders);

  const std::optional<uint64_t> written = Realize(files, sources, placement, options);
  if (!written) return std::nullopt;
  PlaceReport report = {.spine_shared = *streamed > 0,
                        .written_bytes = *written,
                        .bytes_per_second = layout.RateOf(placement),
                        .unshared_bytes_per_second = layout.RateOf({}),
                        .advice = placement.advice};
  for (const SurveyedDrive& drive : *drives) {
    report.drives.push_back(
        {drive, drive.folder ? layout.BytesOf(placement.folders[*drive.folder]) : 0});
  }
  return report;
}

uint64_t RemoveShares(const fs::path& model, std::span<const fs::path> folders,
                      const EngineOptions& options) {
  Storage& storage = *options.storage;
  const ModelState state = StateOf(model, options);
  const std::unique_ptr<FileLock> lock = LockUpkeep(state);
  Placement placement = LoadOrStartAnew(state, options);
  std::vector<fs::path> doomed;
  for (const fs::path& folder : folders) {
    doomed.push_back(Resolved(folder));
    std::error_code ignored;
    if (std::ranges::count(placement.folders, doomed.back(), &Placement::Folder::path) == 0 &&
        !fs::exists(state.ShareFolder(doomed.back()), ignored)) {
      Fail(ErrorKind::kInput, "{} holds no share of {}.", folder.string(), model.string());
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
