// Opens a model so that it is known by its bytes: every file has been compared with its publisher's
// hash or its record, and every weight that is read later is compared with a checksum.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/dspark/dspark_checkpoint.h"
#include "weights/integrity/small_files.h"
#include "weights/integrity/weight_files.h"

namespace sluice {

struct OpenOptions {
  Storage* storage = &SystemStorage();
  // If it is empty, nothing is remembered, so every opening reads all files whole.
  std::filesystem::path state_dir;
  CheckpointOptions checkpoint;
  WorkOptions work;
  Warner warn = [](const std::string&) {};
  // The files are simulated, and the caller gives shards() their checksums.
  bool simulated = false;
};

// One thread at a time may use a CheckedModel.
class CheckedModel {
 public:
  // `model` is as ModelFolders takes it. Returns null if the work was stopped. In the mode kOpen a
  // damaged file throws kCheckpoint, unless only images need it. In the other modes it is only a
  // finding.
  static std::unique_ptr<CheckedModel> Open(const std::filesystem::path& model, OpenOptions options,
                                            CheckMode mode = CheckMode::kOpen);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  // The text model's shards, with their checksums.
  const Sources& shards() const { return shards_; }
  // A hash that is equal for two models exactly if their config and their text weights are.
  uint64_t identity() const;
  // The findings for the text model's shards, then those that only images need, then the drafter's.
  const std::vector<Finding>& shard_findings() const { return shard_findings_; }
  const std::vector<Finding>& small_findings() const { return small_files_.findings; }
  // Why the findings could not be recorded. It is empty if they were.
  std::string write_fault() const { return registry_.write_fault(); }

  // Returns the folder for what is derived from the weights, and makes it if they are sound. It is
  // absent if there is no state directory, or if they are damaged and never had a folder. This also
  // removes the saved prefixes, of any model, that have expired.
  std::optional<StateDir> State();

  // Adds the findings for the files in the model's folder `dspark`, which a start would check.
  // Returns false if the work was stopped.
  bool CheckDrafter();

  // These two check the files that they open, and so does every read of the result. They throw
  // kCheckpoint or kIo.
  VisionCheckpoint OpenVision();
  DsparkCheckpoint OpenDspark(const std::filesystem::path& folder);

 private:
  CheckedModel(const std::filesystem::path& model, OpenOptions options, CheckMode mode);

  CheckOptions BasicCheckOptions() const;
  bool CheckShards();
  // Replaces each of `files` by one whose reads are checked, and returns their sources.
  Sources Protect(std::vector<std::shared_ptr<const File>>& files, CheckOptions options);
  void WarnOfWriteFault();

  std::filesystem::path model_;
  OpenOptions options_;
  CheckMode mode_;
  Registry registry_;
  SmallFiles small_files_;
  Checkpoint checkpoint_;
  Sources shards_;
  std::vector<Finding> shard_findings_;
  // The content that each shard had when the model was opened.
  std::map<std::filesystem::path, uint64_t> contents_;
  bool warned_of_write_fault_ = false;
};

// Returns how the text model in `model` cuts each shard into chunks, by the shard's name. It reads
// only headers, so the shards may still be on their way. Throws kCheckpoint or kIo.
std::map<std::string, ChunkMap> ChunkMapsOf(Storage& storage, const std::filesystem::path& model);

}  // namespace sluice
