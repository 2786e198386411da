#include "tools/maintenance/place.h"

#include <algorithm>
#include <set>

#include "engine/scheduler/scheduler.h"
#include "os/output_file.h"
#include "os/paths.h"
#include "tools/maintenance/copy_check.h"
#include "tools/maintenance/share_folder.h"
#include "tools/maintenance/share_layout.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

// Throws if `folder` cannot be written. This comes first, so that no existing share is replaced for
// the sake of a folder that cannot take one.
void TryWriting(Storage& storage, const StateDir& state, const fs::path& folder) {
  const std::byte byte{};
  storage.Stage(state.ShareFolder(folder) / kProbeSuffix)->Write(0, {&byte, 1});
}

void CheckTargets(const fs::path& model, std::span<const PlaceTarget> targets, Storage& storage) {
  for (const PlaceTarget& target : targets) {
    const fs::path path = Resolved(target.folder);
    CheckOutsideModel(path, storage, model, "Name another.");
    CheckFolderOrParent(path);
  }
}

// Adds `targets`, and the folders whose drive is back, to `placement`. Drops the folders that
// cannot be reached, and saves the result.
void UpdateFolders(Placement& placement, const StateDir& state,
                   std::span<const PlaceTarget> targets, const EngineOptions& options) {
  Storage& storage = *options.storage;
  std::erase_if(placement.away, [&](const Placement::Folder& folder) {
    const auto is_it = [&](const PlaceTarget& each) {
      return Resolved(each.folder) == folder.path;
    };
    if (!DriveIsPresent(storage, folder) && std::ranges::none_of(targets, is_it)) return false;
    placement.folders.push_back(folder);
    placement.planned = false;
    return true;
  });
  for (const auto& [named, limit_bytes] : targets) {
    const fs::path path = Resolved(named);
    TryWriting(storage, state, path);
    std::erase_if(placement.to_remove, [&](const auto& folder) { return folder.path == path; });
    auto folder = std::ranges::find(placement.folders, path, &Placement::Folder::path);
    if (folder == placement.folders.end()) {
      folder = placement.folders.insert(folder, {.path = path});
      placement.planned = false;
    }
    folder->mount = storage.SpaceAt(path).mount;
    if (limit_bytes && std::exchange(folder->limit_bytes, limit_bytes) != limit_bytes)
      placement.planned = false;
  }
  std::erase_if(placement.folders, [&](const Placement::Folder& folder) {
    std::error_code ignored;
    const bool away = !DriveIsPresent(storage, folder);
    if (!away && fs::is_directory(folder.path, ignored)) return false;
    if (away) placement.away.push_back(folder);
    options.warn(fmt::format("{} is {}", folder.path.string(),
                             away ? "left out while its drive is away. Run `sluice place` when it "
                                    "is back."
                                  : "gone, and is left out."));
    placement.planned = false;
    return true;
  });
  SavePlacement(storage, state, placement);
}

// Returns the fraction of the spine that would stream, or nothing if stopped. If any would stream,
// it also writes the packed spine, from which the shares are then cut.
std::optional<double> StreamedFraction(const fs::path& model, const MaintenanceOptions& options) {
  EngineOptions plain = options.engine;
  plain.store.use_shares = false;
  plain.prefixes.disk_bytes = 0;
  Engine engine(model, plain);
  Scheduler scheduler(engine);
  scheduler.Plan(1);
  const SpinePlan& plan = engine.store().spine().plan();
  bool go_on = true;
  const Watcher watcher = {
      .progress = [&](Task, double done) { go_on = options.progress("Packing the spine", done); },
      .stop_requested = [&] { return !go_on; }};
  if (plan.streamed_bytes > 0 && !engine.runner().WriteSpine(watcher)) return std::nullopt;
  return plan.streamed_part();
}

// A file of the model, and the folders that still lack their share of it.
struct PendingCopy {
  const Source* source;
  std::vector<const Placement::Folder*> folders;
};

std::vector<PendingCopy> ListPendingCopies(const ModelFiles& files, const Sources& sources,
                                           const Placement& placement) {
  std::vector<PendingCopy> copies;
  for (const std::shared_ptr<Source>& source : sources) {
    PendingCopy copy = {source.get()};
    for (const Placement::Folder& folder : placement.folders) {
      if (!folder.CutOf(*source).empty() && !OpenPlannedShare(files, folder, *source))
        copy.folders.push_back(&folder);
    }
    if (!copy.folders.empty()) copies.push_back(std::move(copy));
  }
  return copies;
}

// Removes the files that the folder's cuts do not call for. A file with an outdated cut stays until
// it is replaced, if there is room for both: it can still be read, and may be the only good copy.
void ClearFolder(const ModelFiles& files, const Sources& sources, const Placement::Folder& folder,
                 std::span<const PendingCopy> copies) {
  std::set<fs::path> kept;
  for (const std::shared_ptr<Source>& source : sources) {
    if (!folder.CutOf(*source).empty()) kept.insert(files.state.SharePath(folder.path, *source));
  }
  for (const fs::path& path : FilesOfShare(files.state, folder.path)) {
    if (!kept.contains(path)) files.storage.Remove(path);
  }
  std::vector<fs::path> outdated;
  uint64_t growth = 0, largest = 0;
  for (const auto& [source, folders] : copies) {
    if (std::ranges::count(folders, &folder) == 0) continue;
    const uint64_t bytes = ShareMap(source->chunks, folder.CutOf(*source)).file_bytes();
    growth += bytes - std::min(bytes, AllocatedBytes(outdated.emplace_back(
                                          files.state.SharePath(folder.path, *source))));
    largest = std::max(largest, bytes);
  }
  if (growth + kMaxWorkThreads * largest <= files.storage.SpaceAt(folder.path).free_bytes) return;
  for (const fs::path& path : outdated) files.storage.Remove(path);
}

// Makes the files in the folders match `placement`. Returns the bytes written, or nothing if
// stopped.
std::optional<uint64_t> WritePlacement(const ModelFiles& files, const Sources& sources,
                                       Placement& placement, const MaintenanceOptions& options) {
  placement.finished = false;
  SavePlacement(files.storage, files.state, placement);
  const std::vector<PendingCopy> copies = ListPendingCopies(files, sources, placement);
  for (const Placement::Folder& folder : placement.folders)
    ClearFolder(files, sources, folder, copies);
  uint64_t to_read = 0, to_write = 0;
  for (const auto& [source, folders] : copies) {
    to_read += source->file->size();
    for (const Placement::Folder* folder : folders) {
      to_write += ShareMap(source->chunks, folder->CutOf(*source)).file_bytes();
    }
  }
  if (!RunWork(options.work(), "Writing shares", copies.size(), to_read, [&](size_t i, Work& work) {
        WriteShares(files, *copies[i].source, copies[i].folders, work);
      })) {
    return std::nullopt;
  }
  placement.finished = true;
  SavePlacement(files.storage, files.state, placement);
  return to_write;
}

}  // namespace

std::optional<PlaceReport> Place(const fs::path& model, std::span<const PlaceTarget> targets,
                                 const MaintenanceOptions& options) {
  // A wrong folder or device is refused before the model is read, which can take minutes.
  CheckTargets(model, targets, *options.engine.storage);
  if (options.engine.asks_for_gpu()) MakeBackend(options.engine);
  const std::unique_ptr<CheckedModel> checked =
      OpenForMaintenance(model, options, CheckMode::kOpen);
  if (!checked) return std::nullopt;
  for (const std::shared_ptr<const File>& shard : checked->checkpoint().shards)
    RefuseRemote(*shard);
  const StateDir state = checked->State().value();
  const std::unique_ptr<FileLock> lock = LockMaintenance(state);
  Placement placement = LoadOrStartAnew(state, options.engine);
  if (targets.empty() && placement.folders.empty() && placement.away.empty()) {
    Fail(ErrorKind::kUsage, "{} has no shares yet. Name a folder on each further drive.",
         model.string());
  }
  UpdateFolders(placement, state, targets, options.engine);
  // A damaged packed spine cannot be shared. Once it is removed, the next step writes it anew.
  if (ModelFiles present(*options.engine.storage, *checked, state);
      !RemovePackedSpineIfDamaged(present, options).has_value()) {
    return std::nullopt;
  }
  const std::optional<double> streamed = StreamedFraction(model, options);
  if (!streamed) return std::nullopt;

  const ModelFiles files(*options.engine.storage, *checked, state);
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
  layout.Update(placement);

  const std::optional<uint64_t> written = WritePlacement(files, sources, placement, options);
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

}  // namespace sluice
