#include "model/checked_model.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "model/decoder.h"
#include "os/paths.h"
#include "weights/integrity/checked_file.h"
#include "weights/integrity/state_lookup.h"
#include "weights/safetensors/model_folder.h"
#include "weights/store/packed_spine.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

const Finding* FirstDamaged(std::span<const Finding> findings) {
  const auto damaged = std::ranges::find(findings, Verdict::kDamaged, &Finding::verdict);
  return damaged == findings.end() ? nullptr : &*damaged;
}

void RefuseDamage(std::span<const Finding> findings) {
  if (const Finding* damaged = FirstDamaged(findings))
    Fail(ErrorKind::kCheckpoint, "{}", damaged->fault);
}

// Holes are judged once it is known whether a hash or a record vouches for the file.
CheckpointOptions WithHolesAllowed(CheckpointOptions options) {
  options.allow_holes = true;
  return options;
}

// Returns the shards in `folders` that are not in `known`, as whole files named `kind`-001 and so
// on.
Sources OtherShards(Storage& storage, std::span<const fs::path> folders, const Sources& known,
                    std::string_view kind) {
  Sources sources;
  for (const fs::path& folder : folders) {
    for (const fs::path& path : ListFolder(folder)) {
      const std::string name = path.filename().string();
      const auto is_it = [&](const auto& each) { return each->file->path().filename() == name; };
      if (!name.starts_with("model") || !name.ends_with(".safetensors") ||
          std::ranges::any_of(known, is_it))
        continue;
      if (std::shared_ptr<const File> file = storage.Open(path); file && file->size() > 0)
        sources.push_back(WholeFileSource(fmt::format("{}-{:03}", kind, sources.size() + 1), file));
    }
  }
  return sources;
}

}  // namespace

CheckedModel::CheckedModel(const fs::path& model, OpenOptions options, CheckMode mode)
    : model_(model),
      options_(std::move(options)),
      mode_(mode),
      registry_(*options_.storage, options_.state_dir) {
  Storage& storage = *options_.storage;
  if (!options_.state_dir.empty())
    CheckOutsideModel(options_.state_dir, storage, model, "Pass another --state-dir.");
  if (!options_.simulated) {
    small_files_ =
        CheckSmallFiles(registry_, ModelFolders(storage, model).front(), mode, options_.warn);
  }
  try {
    if (mode == CheckMode::kOpen) RefuseDamage(small_files_.findings);
    checkpoint_ = OpenCheckpoint(storage, model, WithHolesAllowed(options_.checkpoint));
  } catch (const Error&) {
    // A damaged config is the cause of whatever is then wrong with the tensors.
    if (FirstDamaged(small_files_.findings) != nullptr) registry_.Save();
    RefuseDamage(small_files_.findings);
    throw;
  }
  shards_ = SourcesOf(MakeCatalog(checkpoint_));
}

std::unique_ptr<CheckedModel> CheckedModel::Open(const fs::path& model, OpenOptions options,
                                                 CheckMode mode) {
  std::unique_ptr<CheckedModel> checked(new CheckedModel(model, std::move(options), mode));
  return checked->options_.simulated || checked->CheckShards() ? std::move(checked) : nullptr;
}

CheckOptions CheckedModel::BasicCheckOptions() const {
  return {.mode = mode_,
          .allow_holes = options_.checkpoint.allow_holes,
          .mostly_holes = options_.checkpoint.mostly_holes,
          .work = options_.work,
          .warn = options_.warn};
}

bool CheckedModel::CheckShards() {
  Storage& storage = *options_.storage;
  CheckOptions options = BasicCheckOptions();
  options.version_1 = Version1StatesFor(registry_, checkpoint_.folder);
  CheckOptions text_options = options;
  if (!options.version_1.empty() && !WeightsOf(storage, options.version_1.front())) {
    text_options.differs_from_version_1_spine = [&](const Source& shard) {
      return PackedSpineDisputes(storage, options.version_1.front(), MakeCatalog(checkpoint_),
                                 shards_, shard);
    };
  }
  std::optional<std::vector<Finding>> findings = CheckWeightFiles(registry_, shards_, text_options);
  if (!findings) return false;
  if (mode_ == CheckMode::kOpen) RefuseDamage(*findings);
  shard_findings_ = std::move(*findings);

  // Finding the vision tower's shards by their names saves reading the index again at each start.
  Sources all = checkpoint_.vision_support.present()
                    ? OtherShards(storage, ModelFolders(storage, model_), shards_, "vision")
                    : Sources();
  findings = CheckWeightFiles(registry_, all, options);
  if (!findings) return false;
  shard_findings_.insert(shard_findings_.end(), findings->begin(), findings->end());
  all.insert(all.end(), shards_.begin(), shards_.end());
  for (const std::shared_ptr<Source>& source : all)
    contents_[source->file->path()] = source->content;
  if (mode_ != CheckMode::kOpen) return true;

  if (const Finding* damaged = FirstDamaged(*findings))
    options_.warn("this copy can read text, but no images: " + damaged->fault);
  // Reading new files can take minutes, in which a copy may have replaced those read before them.
  for (const auto* files : {&std::as_const(small_files_.files), &checkpoint().shards}) {
    for (const std::shared_ptr<const File>& file : *files) CheckNotRewritten(storage, *file);
  }
  small_files_.files.clear();
  WarnOfWriteFault();
  return true;
}

bool CheckedModel::CheckDrafter() {
  const fs::path folder = checkpoint_.folder / kDrafterFolder;
  std::ranges::copy(CheckSmallFiles(registry_, folder, mode_, options_.warn).findings,
                    std::back_inserter(small_files_.findings));
  CheckOptions options = BasicCheckOptions();
  options.mostly_holes = false;
  const std::optional<std::vector<Finding>> findings = CheckWeightFiles(
      registry_, OtherShards(*options_.storage, {&folder, 1}, {}, "drafter"), options);
  if (findings) std::ranges::copy(*findings, std::back_inserter(shard_findings_));
  return findings.has_value();
}

void CheckedModel::WarnOfWriteFault() {
  const std::string fault = registry_.write_fault();
  if (fault.empty() || mode_ != CheckMode::kOpen || std::exchange(warned_of_write_fault_, true))
    return;
  options_.warn(fmt::format(
      "checksums cannot be recorded, so every start reads the whole model: {} --state-dir names "
      "their folder.",
      fault));
}

uint64_t CheckedModel::identity() const {
  return Scramble(WeightsId(shards_) ^ checkpoint_.config_checksum);
}

std::optional<StateDir> CheckedModel::State() {
  if (registry_.state_dir().empty()) return std::nullopt;
  RemoveUselessPrefixes(registry_);
  if (FirstDamaged(std::span(shard_findings_).first(shards_.size())) != nullptr)
    return FindState(registry_, checkpoint_.folder);
  StateDir state = ClaimState(registry_, checkpoint_.folder, shards_);
  WarnOfWriteFault();
  return state;
}

Sources CheckedModel::Protect(std::vector<std::shared_ptr<const File>>& files,
                              CheckOptions options) {
  Sources sources;
  for (const std::shared_ptr<const File>& file : files)
    sources.push_back(WholeFileSource("", file));
  // The caller cannot go on without these files, and they are small beside the model's.
  options.work.progress = WorkOptions().progress;
  RefuseDamage(CheckWeightFiles(registry_, sources, options).value());
  WarnOfWriteFault();
  std::ranges::transform(sources, files.begin(), CheckedFile);
  return sources;
}

VisionCheckpoint CheckedModel::OpenVision() {
  VisionCheckpoint vision =
      sluice::OpenVision(*options_.storage, model_, checkpoint_.vision_support.config(),
                         /*allow_holes=*/true);
  for (const std::shared_ptr<const File>& file : vision.shards) {
    const auto finding = std::ranges::find(shard_findings_, file->path(), &Finding::path);
    if (finding != shard_findings_.end()) RefuseDamage({&*finding, 1});
  }
  const Sources sources = Protect(vision.shards, BasicCheckOptions());
  for (const std::shared_ptr<Source>& source : sources) {
    const uint64_t at_start = contents_[source->file->path()];
    if (at_start == 0 || at_start == source->content) continue;
    Fail(ErrorKind::kCheckpoint,
         "{} was replaced after Sluice had opened the model. Start Sluice again.",
         source->file->path().string());
  }
  vision.identity = WeightsId(sources);
  return vision;
}

DsparkCheckpoint CheckedModel::OpenDspark(const fs::path& folder) {
  RefuseDamage(CheckSmallFiles(registry_, folder, mode_, options_.warn).findings);
  DsparkCheckpoint drafter = sluice::OpenDspark(*options_.storage, folder, checkpoint_.config,
                                                WithHolesAllowed(options_.checkpoint));
  CheckOptions options = BasicCheckOptions();
  options.mostly_holes = false;
  drafter.identity =
      Scramble(WeightsId(Protect(drafter.shards, options)) ^ drafter.config_checksum);
  return drafter;
}

std::map<std::string, ChunkMap> ChunkMapsOf(Storage& storage, const fs::path& model) {
  if (IsDspark(storage, ModelFolders(storage, model).front())) return {};
  const Checkpoint checkpoint = OpenCheckpoint(storage, model, {.allow_holes = true});
  std::map<std::string, ChunkMap> maps;
  for (const std::shared_ptr<Source>& shard : SourcesOf(MakeCatalog(checkpoint)))
    maps[shard->file->path().filename().string()] = std::move(shard->chunks);
  return maps;
}

}  // namespace sluice
