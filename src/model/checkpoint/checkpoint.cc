#include "model/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/hash.h"
#include "model/checkpoint/layout.h"
#include "weights/safetensors/model_folder.h"
#include "weights/safetensors/refusal.h"
#include "weights/safetensors/tensor_catalog.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

std::string ReadStandInKind(Storage& storage, const fs::path& folder) {
  const std::unique_ptr<File> marker = storage.Open(folder / kStandInFile);
  if (marker == nullptr) return "";
  const std::string text = ReadWholeFile(*marker, kMaxConfigBytes);
  std::string kind = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  if (kind.empty() || kind == kUnfinishedStandIn) {
    Refuse("{} is a stand-in that was not written to the end. Run `sluice synth` on it again.",
           folder.string());
  }
  return kind;
}

[[noreturn]] void RefuseFolder(const fs::path& folder) {
  std::error_code ignored;
  const fs::file_status status = fs::status(folder, ignored);
  const char* problem = fs::is_directory(status) ? "has no config.json"
                        : fs::exists(status)     ? "is not a folder"
                                                 : "does not exist";
  Refuse(
      "{} {}. Name the folder that holds the model's config.json and .safetensors files. `sluice "
      "pull` fetches them.",
      folder.string(), problem);
}

std::optional<DType> AcceptedType(const TensorSpec& spec, std::string_view stored) {
  if (stored == DTypeName(spec.dtype)) return spec.dtype;
  for (const DType dtype : {DType::kF32, DType::kBf16}) {
    if (TakesEitherFloat(spec.role) && stored == DTypeName(dtype)) return dtype;
  }
  return std::nullopt;
}

TensorRef ClaimTensor(TensorCatalog& catalog, const TensorSpec& spec) {
  std::optional<StoredTensor> stored = catalog.Claim(spec.name);
  // Transformers saves Kimi-Linear's dense layer under the name of the others.
  if (const size_t at = stored ? std::string::npos : spec.name.find(".mlp.");
      at != std::string::npos)
    stored = catalog.Claim(std::string(spec.name).replace(at + 1, 3, "block_sparse_moe"));
  if (!stored) {
    Refuse(
        "{} lacks tensor {}, which config.json calls for. Either config.json belongs to other "
        "weights, or they are saved in a layout that Sluice does not read.",
        catalog.source(), Quoted(spec.name));
  }
  const fs::path& shard = catalog.shard(stored->shard).path();
  const std::optional<DType> dtype = AcceptedType(spec, stored->form->dtype);
  if (!dtype) {
    Refuse(
        "{}: tensor {} has dtype {}, but Sluice reads it only as {}. Use a copy of the model that "
        "has that type.",
        shard.string(), Quoted(spec.name), Quoted(stored->form->dtype),
        TakesEitherFloat(spec.role) ? "F32 or BF16" : DTypeName(spec.dtype));
  }

  // The header's check has shown that this product does not overflow.
  const Shape& shape = stored->form->shape;
  const uint64_t elements =
      std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies<>());
  const bool fits =
      spec.role == TensorRole::kDecayRate
          ? elements >= spec.shape[0] && elements <= UINT32_MAX
          : std::equal(shape.begin(), shape.end(), spec.shape.begin(), spec.shape.end());
  if (!fits) {
    Refuse(
        "{}: tensor {} has shape [{}], but config.json calls for [{}]. Either config.json belongs "
        "to other weights, or they are saved in a layout that Sluice does not read.",
        shard.string(), Quoted(spec.name), fmt::join(shape, ", "), fmt::join(spec.shape, ", "));
  }
  const uint64_t rows = shape.empty() ? 1 : shape[0];
  return {.offset = stored->offset,
          .rows = static_cast<uint32_t>(rows),
          .cols = static_cast<uint32_t>(elements / rows),
          .shard = stored->shard,
          .dtype = *dtype};
}

bool HaveSameBytes(const TensorCatalog& catalog, const TensorRef& a, const TensorRef& b) {
  constexpr uint64_t kStepBytes = 256 << 10;
  std::vector<std::byte> left(kStepBytes), right(kStepBytes);
  for (uint64_t at = 0; at < a.bytes(); at += kStepBytes) {
    const size_t count = std::min(kStepBytes, a.bytes() - at);
    catalog.shard(a.shard).Read(a.offset + at, {left.data(), count});
    catalog.shard(b.shard).Read(b.offset + at, {right.data(), count});
    if (std::memcmp(left.data(), right.data(), count) != 0) return false;
  }
  return true;
}

// A fine-tune may train the head and leave tie_word_embeddings set, so a stored head counts unless
// it is a copy of the embedding. A few rows may be all that differs, so every byte is compared.
void UntieIfHeadDiffers(TensorCatalog& catalog, Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  const std::string name = config.tensor_prefix + "lm_head.weight";
  if (!config.tied_embeddings || !catalog.Claim(name)) return;
  const uint64_t shape[] = {config.vocabulary, config.hidden};
  const TensorRef head = ClaimTensor(catalog, {name, TensorRole::kMatrix, DType::kBf16, shape});
  if (HaveSameBytes(catalog, head, checkpoint.tensors.embedding)) return;
  checkpoint.tensors.head = head;
  config.tied_embeddings = false;
}

bool HasFusedExperts(const TensorCatalog& catalog, Family family) {
  const bool fused = std::ranges::any_of(catalog.Unclaimed(), [](std::string_view name) {
    return name.ends_with(".experts.gate_up_proj");
  });
  if (fused && family == Family::kKimi) {
    Refuse(
        "{} has stacked experts (gate_up_proj), which Sluice does not read for Kimi models. Use a "
        "copy with separate tensors for each expert, as Moonshot publishes it.",
        catalog.source());
  }
  return fused;
}

// Refuses tensors that the forward pass would leave out, but for K3.1's indexer: true if it is
// there.
bool CheckLeftovers(const TensorCatalog& catalog) {
  bool indexer = false;
  for (const std::string_view name : catalog.Unclaimed()) {
    if (name.find(".self_attn.indexer.") == std::string_view::npos) {
      Refuse(
          "{} lists the unknown tensor {}, and the model would be wrong without it. Check that "
          "config.json belongs to these weights; if it does, Sluice does not support this model.",
          catalog.source(), Quoted(name));
    }
    indexer = true;
  }
  return indexer;
}

}  // namespace

ModelConfig ReadModelConfig(Storage& storage, const fs::path& folder, std::string& text) {
  const std::unique_ptr<File> file = OpenModelFile(storage, folder / kConfigFile);
  if (file == nullptr) RefuseFolder(folder);
  text = ReadWholeFile(*file, kMaxConfigBytes);
  ModelConfig config = ParseModelConfig(text, file->path().string());
  if (const auto generation = OpenModelFile(storage, folder / kGenerationConfigFile)) {
    ApplyGenerationConfig(ReadWholeFile(*generation, kMaxConfigBytes), generation->path().string(),
                          config);
  }
  return config;
}

Checkpoint OpenCheckpoint(Storage& storage, const fs::path& model,
                          const CheckpointOptions& options) {
  const std::vector<fs::path> folders = ModelFolders(storage, model);
  const fs::path& folder = folders.front();
  Checkpoint checkpoint{.folder = folder, .stand_in = ReadStandInKind(storage, folder)};
  std::string config_text;
  checkpoint.config = ReadModelConfig(storage, folder, config_text);
  const ModelConfig& config = checkpoint.config;
  checkpoint.vision_support =
      VisionSupport(storage, folder, config_text, config, options.image_tokens);
  checkpoint.chat_format = options.chat_format;

  TensorCatalog catalog(storage, folders, config.tensor_prefix,
                        options.allow_holes || checkpoint.stand_in == kHollowStandIn);
  checkpoint.config.moe.fused = HasFusedExperts(catalog, config.family);
  checkpoint.tensors = BindTensors(config, [&](const TensorSpec& spec) {
    const TensorRef tensor = ClaimTensor(catalog, spec);
    if (spec.role == TensorRole::kEmbedding || TakesEitherFloat(spec.role)) {
      checkpoint.lookups.push_back(tensor);
    }
    return tensor;
  });
  UntieIfHeadDiffers(catalog, checkpoint);
  const bool sparse = CheckLeftovers(catalog) || config.sparse_attention;
  for (std::unique_ptr<File>& shard : std::move(catalog).TakeShards()) {
    checkpoint.shards.push_back(std::move(shard));
  }
  checkpoint.config_checksum = TextChecksum(config_text);

  if (sparse && config.max_positions > config.indexer_positions) {
    checkpoint.max_positions = config.indexer_positions;
    checkpoint.max_positions_reason =
        "beyond that it needs the sparse-attention indexer of K3.1, which Sluice does not run";
  } else {
    checkpoint.max_positions = config.max_positions;
    checkpoint.max_positions_reason = "that is the limit in its config.json";
  }
  return checkpoint;
}

}  // namespace sluice
