#include "tools/maintenance/verify.h"

#include <unistd.h>

#include <algorithm>

#include "base/mutex.h"
#include "base/units.h"
#include "tools/maintenance/copy_check.h"
#include "tools/maintenance/share_folder.h"
#include "weights/hub/partial_folder.h"
#include "weights/integrity/saved_prefixes.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

// Checks every share file and rewrites the bad ones. Its methods return false if stopped.
class ShareChecker {
 public:
  ShareChecker(const ModelFiles& files, const MaintenanceOptions& options, VerifyReport& report)
      : files_(files), options_(options), report_(report) {
    const Sources sources = files.All();
    for (size_t i = 0; i < sources.size(); ++i) {
      const bool damaged =
          i < files.shards.size() && report.originals[i].verdict == Verdict::kDamaged;
      items_.push_back({sources[i], damaged});
    }
  }

  bool Run() {
    try {
      placement_ = LoadPlacement(files_.storage, files_.state);
    } catch (const Error& error) {
      report_.shares.push_back({.folder = files_.state.folder(), .fault = error.what()});
      return true;
    }
    if (!FindBadFiles() || !Repair()) return false;
    const auto is_good = [](const VerifyReport::Share& share) { return share.fault.empty(); };
    if (!placement_.finished && std::ranges::all_of(report_.shares, is_good)) {
      placement_.finished = true;
      SavePlacement(files_.storage, files_.state, placement_);
    }
    return true;
  }

 private:
  struct Item {
    std::shared_ptr<Source> source;
    bool damaged;  // Whether the original is damaged.
    // The folders that should have a share of `source`. FindBadFiles leaves only those whose file
    // is missing or bad.
    std::vector<size_t> folders;
  };

  bool FindBadFiles() {
    uint64_t bytes = 0;
    for (size_t i = 0; i < placement_.folders.size(); ++i) {
      const Placement::Folder& folder = placement_.folders[i];
      VerifyReport::Share& share = report_.shares.emplace_back(VerifyReport::Share{folder.path});
      if (!DriveIsPresent(files_.storage, folder)) {
        share.fault = "its drive is away. Mount it, or run `sluice place` to do without it.";
        continue;
      }
      for (Item& item : items_) {
        if (folder.CutOf(*item.source).empty()) continue;
        item.folders.push_back(i);
        ++share.files;
        bytes += ShareMap(item.source->chunks, folder.CutOf(*item.source)).file_bytes();
      }
    }
    return RunWork(options_.work(), "Checking the shares", items_.size(), bytes,
                   [&](size_t i, Work& work) {
                     std::erase_if(items_[i].folders, [&](size_t folder) {
                       const auto file =
                           OpenPlannedShare(files_, placement_.folders[folder], *items_[i].source);
                       return file && CopyIsIntact(items_[i].source, &*file, work);
                     });
                   });
  }

  // Each repair writes to one folder only, so that a drive that takes no writes does not make the
  // repairs on other drives fail.
  bool Repair() {
    std::vector<std::pair<const Item*, size_t>> repairs;
    uint64_t bytes = 0;
    for (const Item& item : items_) {
      for (const size_t folder : item.folders) {
        if (item.damaged) {
          report_.shares[folder].fault = "it cannot be repaired from a damaged original.";
          continue;
        }
        repairs.emplace_back(&item, folder);
        bytes += item.source->file->size();
      }
    }
    Mutex mutex;
    return RunWork(options_.work(), "Repairing shares", repairs.size(), bytes,
                   [&](size_t i, Work& work) {
                     const auto [item, number] = repairs[i];
                     const Placement::Folder* folder = &placement_.folders[number];
                     try {
                       files_.storage.Remove(files_.state.SharePath(folder->path, *item->source));
                       WriteShares(files_, *item->source, {&folder, 1}, work);
                       const MutexLock lock(mutex);
                       ++report_.shares[number].repaired;
                     } catch (const Error& error) {
                       const MutexLock lock(mutex);
                       report_.shares[number].fault = error.what();
                     }
                   });
  }

  const ModelFiles& files_;
  const MaintenanceOptions& options_;
  VerifyReport& report_;
  Placement placement_;
  std::vector<Item> items_;
};

// Prompts without images need no vision tower, so a missing one is only a warning.
void WarnIfTowerIsMissing(const CheckedModel& checked, const std::filesystem::path& model,
                          const EngineOptions& options) {
  const VisionSupport& vision = checked.checkpoint().vision_support;
  try {
    if (vision.present())
      OpenVision(*options.storage, model, vision.config(), /*allow_holes=*/true);
  } catch (const Error& error) {
    options.warn(fmt::format("this copy can read text, but no images: {}", error.what()));
  }
}

// Checks the bytes that on-demand shards have fetched so far. Returns nothing if stopped.
std::optional<std::vector<Finding>> CheckPartialShards(const std::filesystem::path& model,
                                                       const MaintenanceOptions& options) {
  std::vector<Finding> findings;
  for (const std::filesystem::path& folder : ModelFolders(*options.engine.storage, model)) {
    const auto reports = hub::CheckPartialFiles(folder, options.progress);
    if (!reports) return std::nullopt;
    for (const hub::PartialFileReport& each : *reports) {
      Finding& finding = findings.emplace_back(
          Finding{std::filesystem::path(each.path).replace_extension(), Verdict::kUnchanged});
      if (each.damaged_bytes == 0 && !each.unusable) continue;
      finding.verdict = Verdict::kDamaged;
      finding.fault = fmt::format(
          "{} {}. The `sluice pull` that made the folder fetches that again.", each.path.string(),
          each.unusable ? "cannot be used"
                        : fmt::format("had {} of damaged weights, which are dropped",
                                      FormatSize(each.damaged_bytes)));
    }
  }
  return findings;
}

bool HasDamage(std::span<const Finding> findings) {
  return std::ranges::count(findings, Verdict::kDamaged, &Finding::verdict) != 0;
}

}  // namespace

bool VerifyReport::sound() const {
  return !HasDamage(originals) && !HasDamage(small_files) && state_fault.empty() &&
         std::ranges::all_of(shares, [](const Share& share) { return share.fault.empty(); });
}

std::optional<VerifyReport> Verify(const std::filesystem::path& model, bool accept_changes,
                                   const MaintenanceOptions& options) {
  // This comes first, since an open model holds the lock on its partial files.
  const std::optional<std::vector<Finding>> partial = CheckPartialShards(model, options);
  if (!partial) return std::nullopt;
  const std::unique_ptr<CheckedModel> checked = OpenForMaintenance(
      model, options, accept_changes ? CheckMode::kAcceptChanges : CheckMode::kVerify);
  if (!checked || !checked->CheckDrafter()) return std::nullopt;
  WarnIfTowerIsMissing(*checked, model, options.engine);
  const std::optional<StateDir> state = checked->State();
  VerifyReport report = {.originals = checked->shard_findings(),
                         .small_files = checked->small_findings(),
                         .state_fault = checked->write_fault()};
  for (const Finding& finding : *partial) {
    const auto own = std::ranges::find(report.originals, finding.path, &Finding::path);
    (own != report.originals.end() ? *own : report.originals.emplace_back()) = finding;
  }
  std::error_code ignored;
  if (!state || !std::filesystem::exists(state->folder(), ignored)) return report;
  // A shard that fails its publisher's hash may have been in use, so the saved prefixes may have
  // been computed from damaged weights.
  if (HasDamage(report.originals)) RemoveSavedPrefixes(*state);

  // A read-only state folder needs no lock, since no other process of this user can change it
  // either.
  const std::unique_ptr<FileLock> lock =
      access(state->folder().c_str(), W_OK) == 0 ? LockMaintenance(*state) : nullptr;
  ModelFiles files(*options.engine.storage, *checked, *state);
  const std::optional<bool> removed = RemovePackedSpineIfDamaged(files, options);
  if (!removed || !ShareChecker(files, options, report).Run()) return std::nullopt;
  report.packed_spine_removed = *removed;
  return report;
}

}  // namespace sluice
