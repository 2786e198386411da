#include <unistd.h>

#include <set>

#include <fmt/ranges.h>

#include "base/units.h"
#include "os/paths.h"
#include "text/tokenizer/tokenizer.h"
#include "tools/doctor/doctor.h"
#include "tools/synth/stand_in_folder.h"
#include "weights/drives/placement.h"
#include "weights/drives/speed.h"
#include "weights/hub/manifest.h"
#include "weights/integrity/file_history.h"
#include "weights/integrity/state_lookup.h"
#include "weights/safetensors/model_folder.h"
#include "weights/safetensors/shard_index.h"

namespace sluice::doctor {
namespace {

Finding CheckDrive(const std::filesystem::path& folder, const DriveSample& files,
                   Storage& storage) {
  constexpr double kNvmeRate = 1.5e9;
  const double rate = MeasureDrives({&files, 1}, 1).front();
  const bool direct = files.front()->direct();
  const uint64_t free = storage.SpaceAt(folder).free_bytes;
  Finding finding = {
      .topic = "drive",
      .text = fmt::format("{}: {}, {} direct reads; {} is free.", folder.string(), FormatRate(rate),
                          direct ? "with" : "without", FormatSize(free)),
      .figures = {{"bytes_per_second", rate}, {"direct", direct}, {"free_bytes", free}}};
  if (!direct) {
    finding.remedy =
        "Reads go through the page cache, which is slower and may flatter this figure. ext4 and "
        "XFS have direct reads.";
  } else if (rate < kNvmeRate) {
    finding.remedy =
        "An NVMe drive gives 3 to 14 GB/s. If this is one, check its slot, its enclosure and its "
        "heat. `sluice place` adds further drives.";
  }
  if (!finding.remedy.empty()) finding.level = Level::kWarning;
  return finding;
}

// Names all missing shards, whereas opening the model fails at the first.
std::optional<Finding> FindMissingShards(const std::filesystem::path& model, Storage& storage) {
  const std::vector<std::filesystem::path> folders = ModelFolders(storage, model);
  const std::unique_ptr<File> index = OpenModelFile(storage, folders, kIndexFile);
  if (index == nullptr) return std::nullopt;
  std::set<std::string, std::less<>> names;
  ReadShardIndex(*index, [&](std::string_view, std::string_view shard) {
    if (!names.contains(shard)) names.emplace(shard);
  });
  const size_t all = names.size();
  std::erase_if(names, [&](const std::string& name) {
    return OpenModelFile(storage, folders, name) != nullptr;
  });
  if (names.empty()) return std::nullopt;
  return Finding{
      "shards",
      fmt::format("{} of {} are missing: {}.", names.size(), all, fmt::join(names, ", ")),
      Level::kWarning,
      "`sluice pull` finishes a download. A model in several folders is named as A:B.",
      {{"missing", names.size()}, {"all", all}}};
}

void CheckShardDrives(const Checkpoint& checkpoint, Storage& storage, Findings& findings) {
  std::map<uint64_t, DriveSample> drives;
  size_t remote = 0;
  for (const std::shared_ptr<const File>& shard : checkpoint.shards) {
    remote += shard->remote() ? 1 : 0;
    if (!shard->remote() && shard->size() >= kPageBytes && !shard->FindHole())
      drives[shard->device()].push_back(shard);
  }
  if (remote > 0) {
    findings.push_back({"shards",
                        fmt::format("{} of {} get their experts on demand, at the network's speed.",
                                    remote, checkpoint.shards.size()),
                        Level::kWarning, "`sluice pull` without --on-demand completes them."});
  }
  for (const auto& [device, files] : drives)
    findings.push_back(CheckDrive(files.front()->path().parent_path(), files, storage));
}

// Reports what the registry has on record about the shards. It reads none of them whole.
Finding CheckRecords(const Checkpoint& checkpoint, Registry& registry,
                     const EngineOptions& options) {
  size_t unread = 0;
  uint64_t unread_bytes = 0;
  for (const std::shared_ptr<const File>& shard : checkpoint.shards) {
    if (shard->remote()) continue;
    const FileHistory history(registry, *shard);
    const std::optional<FileHistory::Entry> earlier = history.Earlier();
    if (earlier && earlier->record.refused_content != 0) {
      return {"model", fmt::format("{} was damaged when it was last read.", shard->path().string()),
              Level::kProblem, "Restore it, and run `sluice verify`."};
    }
    if (history.untouched()) continue;
    ++unread;
    unread_bytes += shard->size();
    const bool start_will_judge_holes =
        options.checkpoint.allow_holes || options.checkpoint.mostly_holes || earlier ||
        !FindPublisherHashes(*options.storage, shard->path(), options.warn).empty();
    if (!start_will_judge_holes) CheckFullyWritten(*shard, ReadSafetensorsHeader(*shard));
  }
  const std::string folder = checkpoint.folder.string();
  return {.topic = "model",
          .text = unread == 0
                      ? fmt::format("{} opens, and every read of its weights is checked.", folder)
                      : fmt::format("{} opens. The next start reads {} of its shards ({}) to check "
                                    "them and record their checksums.",
                                    folder, unread, FormatSize(unread_bytes)),
          .figures = {{"unread_shards", unread}}};
}

void CheckShareDrives(const StateDir& state, Storage& storage, Findings& findings) {
  for (const Placement::Folder& folder : LoadPlacement(storage, state).folders) {
    DriveSample files;
    for (const std::filesystem::path& path : ListFolder(state.ShareFolder(folder.path))) {
      if (path.extension() != StateDir::kShareSuffix) continue;
      if (auto file = storage.Open(path); file && file->size() >= kPageBytes)
        files.push_back(std::move(file));
    }
    if (!files.empty()) {
      findings.push_back(CheckDrive(folder.path, files, storage));
    } else if (!folder.cuts.empty()) {
      findings.push_back({"drive", fmt::format("{} lacks its share.", folder.path.string()),
                          Level::kWarning,
                          "Mount its drive. `sluice verify` repairs a share, and `sluice place` "
                          "does without it."});
    }
  }
}

}  // namespace

Finding CheckFolder(const std::filesystem::path& folder, const EngineOptions& options) {
  if (access(folder.c_str(), W_OK) != 0 && errno != ENOENT) {
    return {"drive", fmt::format("{} cannot be written, so it is not timed.", folder.string()),
            Level::kWarning,
            "A model there is timed if it is named as MODEL. A download, a share or the state "
            "needs to write."};
  }
  try {
    return CheckDrive(folder, {WriteProbe(*options.storage, folder)}, *options.storage);
  } catch (const Error& error) {
    return ProblemOf("drive", error);
  }
}

std::optional<Finding> FindLeftovers(const EngineOptions& options) {
  Registry registry(*options.storage, options.state_dir);
  std::vector<std::string> names;
  for (const StateDir& state : ListStates(registry)) {
    if (!IsInUse(registry, state)) names.push_back(state.folder().filename().string());
  }
  if (names.empty()) return std::nullopt;
  return Finding{"state",
                 fmt::format("{} holds what was derived from models that are gone: {}.",
                             options.state_dir.string(), fmt::join(names, ", ")),
                 Level::kWarning,
                 "`sluice clean` removes it. Run a model that was only moved first, and it keeps "
                 "its shares.",
                 {{"models", names.size()}}};
}

Findings CheckModel(const std::filesystem::path& model, EngineOptions options) {
  Storage& storage = *options.storage;
  Findings findings;
  try {
    AdjustForStandIn(model, options);
    if (std::ranges::any_of(ModelFolders(storage, model), hub::IsLocked)) {
      return {{"model", "Another Sluice process is fetching into it, so it is not checked.",
               Level::kWarning, "Look again when that has ended."}};
    }
    if (std::optional<Finding> missing = FindMissingShards(model, storage))
      findings.push_back(std::move(*missing));
    CheckpointOptions with_holes = options.checkpoint;
    with_holes.allow_holes = true;
    const Checkpoint checkpoint = OpenCheckpoint(storage, model, with_holes);
    Registry registry(storage, options.state_dir);
    findings.push_back(CheckRecords(checkpoint, registry, options));
    if (Tokenizer::Present(storage, checkpoint.folder)) {
      Tokenizer::Load(storage, checkpoint.folder);
    } else {
      findings.push_back({"model", "It has no tokenizer, so it takes only --ids.", Level::kWarning,
                          "`sluice pull` fetches the files that it lacks."});
    }
    CheckShardDrives(checkpoint, storage, findings);
    if (options.state_dir.empty()) return findings;
    if (const std::optional<StateDir> state = FindState(registry, checkpoint.folder))
      CheckShareDrives(*state, storage, findings);
  } catch (const Error& error) {
    findings.push_back(ProblemOf("model", error));
  }
  return findings;
}

}  // namespace sluice::doctor
