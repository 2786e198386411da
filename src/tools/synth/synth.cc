#include "tools/synth/synth.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/thread_pool.h"
#include "model/checkpoint/checkpoint.h"
#include "model/families/families.h"
#include "os/output_file.h"
#include "tools/synth/cut_config.h"
#include "tools/synth/k3_config.h"
#include "tools/synth/random_weights.h"
#include "tools/synth/shard_plan.h"
#include "tools/synth/stand_in_folder.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr K3Extent kSlab = {.layers = 4, .experts = 64, .vocabulary = 8192};
constexpr size_t kSlabNgramRows = 20000;
constexpr uint64_t kPieceBytes = 4 << 20;
// The pieces that a thread writes between two progress reports.
constexpr size_t kPiecesPerThread = 4;
constexpr uint64_t kMaxMetadataBytes = 1'000'000'000;

struct StandIn {
  std::string_view kind;
  std::vector<ShardPlan> shards;
  std::map<std::string_view, std::string> metadata;  // The other files' contents, by name.

  bool hollow() const { return kind == kHollowStandIn; }
};

StandIn PlanStandIn(std::string_view kind, std::string_view config_json,
                    std::vector<std::vector<PlannedTensor>> further_shards = {}) {
  const ModelConfig config = ParseModelConfig(config_json, std::string(kConfigFile));
  StandIn stand_in{.kind = kind, .shards = PlanShards(config, std::move(further_shards))};
  stand_in.metadata[kConfigFile] = config_json;
  stand_in.metadata[kIndexFile] = IndexJson(stand_in.shards);
  return stand_in;
}

// Plans the hollow checkpoint of the model whose config.json is `config_json`.
StandIn PlanHollow(std::string_view config_json) {
  const ModelConfig config = ParseModelConfig(config_json, std::string(kConfigFile));
  const bool k3_tower = config.reads_images && !config.tensor_prefix.empty();
  return PlanStandIn(kHollowStandIn, config_json,
                     k3_tower ? K3VisionShards() : PlanSkippedTensors(config));
}

StandIn PlanHollowFrom(const fs::path& from) {
  std::string config_json;
  ReadModelConfig(SystemStorage(), from, config_json);
  StandIn hollow = PlanHollow(config_json);
  std::vector<std::string_view> names = {kGenerationConfigFile, "tiktoken.model", "tokenizer.json",
                                         "tokenizer_config.json", "chat_template.jinja"};
  // Only K3's shards are known to be the published ones, which its index names.
  if (std::ranges::equal(hollow.shards, PlanHollow(K3ConfigJson({})).shards, {}, &ShardPlan::header,
                         &ShardPlan::header))
    names.push_back(kIndexFile);
  for (const std::string_view name : names) {
    if (const std::unique_ptr<File> file = OpenModelFile(SystemStorage(), from / name))
      hollow.metadata[name] = ReadWholeFile(*file, kMaxMetadataBytes);
  }
  return hollow;
}

// Writes one stand-in. Its methods return false once cancelled.
class Writer {
 public:
  Writer(const fs::path& folder, const StandIn& stand_in, const SynthOptions& options)
      : folder_(folder),
        stand_in_(stand_in),
        options_(options),
        pool_(std::max<size_t>(options.threads, 1)),
        buffers_(pool_.size()) {}

  bool Write() {
    FileNames names;
    for (const ShardPlan& shard : stand_in_.shards) {
      names.insert(shard.file_name);
      total_bytes_ += shard.header.size();
      for (const PlannedTensor& tensor : shard.tensors)
        total_bytes_ += IsWritten(tensor) ? tensor.bytes() : 0;
    }
    for (const auto& [name, contents] : stand_in_.metadata) {
      names.emplace(name);
      total_bytes_ += contents.size();
    }
    if (!Advance(0)) return false;
    BeginStandIn(folder_, names, total_bytes_);
    for (const ShardPlan& shard : stand_in_.shards) {
      if (!WriteShard(shard)) return false;
    }
    // The config and the index come last, so that even a program that ignores the marker cannot
    // open unfinished shards.
    for (const auto& [name, contents] : stand_in_.metadata) {
      WriteNewFile(folder_ / name, contents);
      if (!Advance(contents.size())) return false;
    }
    FinishStandIn(folder_, stand_in_.kind, names);
    return true;
  }

 private:
  struct Piece {
    const PlannedTensor* tensor;
    ByteRange range;  // The offset counts from the tensor's start.
  };

  // Zeros would not be valid as a tensor of integers, so even a hollow checkpoint has those.
  bool IsWritten(const PlannedTensor& tensor) const {
    return !stand_in_.hollow() || tensor.role == TensorRole::kIntegers;
  }

  bool Advance(uint64_t bytes) {
    done_bytes_ += bytes;
    return !options_.progress || options_.progress(done_bytes_, total_bytes_);
  }

  bool WriteShard(const ShardPlan& shard) {
    const fs::path path = folder_ / shard.file_name;
    const OutputFile file(path, shard.file_bytes());
    if (stand_in_.hollow() && AllocatedBytes(path) >= shard.file_bytes()) {
      Fail(ErrorKind::kIo, "{} is on a file system without sparse files. Choose another drive.",
           folder_.string());
    }
    file.Write(0, shard.header);
    if (!WriteWeights(shard, file)) return false;
    file.Sync();
    return Advance(shard.header.size());
  }

  bool WriteWeights(const ShardPlan& shard, const OutputFile& file) {
    std::vector<Piece> pieces;
    for (const PlannedTensor& tensor : shard.tensors) {
      for (uint64_t at = 0; IsWritten(tensor) && at < tensor.bytes(); at += kPieceBytes) {
        pieces.push_back({&tensor, {at, std::min(kPieceBytes, tensor.bytes() - at)}});
      }
    }
    for (std::span<Piece> left(pieces); !left.empty();) {
      const auto batch = left.first(std::min(left.size(), kPiecesPerThread * pool_.size()));
      pool_.Run(batch.size(), [&](size_t index, size_t worker) {
        WritePiece(batch[index], file, shard.header.size(), buffers_[worker]);
      });
      uint64_t bytes = 0;
      for (const Piece& piece : batch) bytes += piece.range.bytes;
      if (!Advance(bytes)) return false;
      left = left.subspan(batch.size());
    }
    return true;
  }

  void WritePiece(const Piece& piece, const OutputFile& file, uint64_t data_offset,
                  std::vector<std::byte>& buffer) const {
    buffer.resize(kPieceBytes);
    const std::span<std::byte> bytes(buffer.data(), piece.range.bytes);
    FillRandomWeights(*piece.tensor, options_.seed, piece.range.offset, bytes);
    file.Write(data_offset + piece.tensor->offset + piece.range.offset, bytes);
  }

  const fs::path& folder_;
  const StandIn& stand_in_;
  const SynthOptions& options_;
  ThreadPool pool_;
  std::vector<std::vector<std::byte>> buffers_;  // One for each thread of `pool_`.
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
};

bool WriteStandIn(const fs::path& folder, const StandIn& stand_in, const SynthOptions& options) {
  try {
    return Writer(folder, stand_in, options).Write();
  } catch (const fs::filesystem_error& error) {
    Fail(ErrorKind::kIo, "cannot write {}: {}. Choose another folder.", folder.string(),
         error.code().message());
  }
}

}  // namespace

bool WriteSlab(const fs::path& folder, const SynthOptions& options) {
  if (!options.metadata_from.empty()) {
    const ConfigCut cut = {kSlab.layers, kSlab.experts, kSlab.vocabulary, kSlabNgramRows};
    return WriteStandIn(folder, PlanStandIn("slab", CutConfigJson(options.metadata_from, cut)),
                        options);
  }
  StandIn slab = PlanStandIn("slab", K3ConfigJson(kSlab));
  slab.metadata[kGenerationConfigFile] = K3GenerationConfigJson(kSlab);
  return WriteStandIn(folder, slab, options);
}

bool WriteHollow(const fs::path& folder, const SynthOptions& options) {
  if (!options.metadata_from.empty())
    return WriteStandIn(folder, PlanHollowFrom(options.metadata_from), options);
  StandIn hollow = PlanHollow(K3ConfigJson({}));
  hollow.metadata[kGenerationConfigFile] = K3GenerationConfigJson({});
  return WriteStandIn(folder, hollow, options);
}

bool WriteRandomCheckpoint(const fs::path& folder, std::string_view config_json,
                           const SynthOptions& options) {
  return WriteStandIn(folder, PlanStandIn("random", config_json), options);
}

}  // namespace sluice
