#include "model/vision/image_encoder.h"

#include <algorithm>
#include <cmath>

#include "base/rounding.h"

namespace sluice {
namespace {

// This is PyTorch's default, which the tower's config leaves in force.
constexpr float kTowerEpsilon = 0x1p-23f;
// Without this padding, K3's rows of the KV cache would be a multiple of 4 kB apart, and would
// crowd into a few sets of the L1 cache.
constexpr size_t kCachePadding = 16;

size_t PatchesOfToken(const VisionConfig& config) {
  return config.patches.merge * config.patches.merge;
}

// The tower is narrow, so it takes more rows than the text model to fill a GPU.
size_t MaxTilePatches(const VisionConfig& config, Backend& backend, size_t patches) {
  const size_t rows = backend.tile_rows() * (backend.memory().kind() == MemoryKind::kHost ? 1 : 4);
  return std::min(patches, RoundUp(rows, PatchesOfToken(config)));
}

// Returns an upper bound on the scratch floats that one step of any stage takes.
size_t TileFloats(const VisionConfig& config, Backend& backend, size_t patches) {
  return MaxTilePatches(config, backend, patches) *
         (config.patches.patch_floats() + 4 * config.hidden + 4 * config.attention_width() +
          config.head_dim + config.mlp_width + config.text_hidden / PatchesOfToken(config));
}

size_t CacheCols(const VisionConfig& config) {
  return 2 * config.attention_width() + kCachePadding;
}

}  // namespace

MemorySize ImageEncoder::Size(const VisionConfig& config, Backend& backend,
                              const PreprocessedImage& image) {
  constexpr size_t kMaxHeld = 6;  // The tensors that one stage loads.
  const size_t patches = image.grid.area(), hidden = config.hidden;
  const size_t weight_bytes =
      2 * kMaxHeld * kPageBytes +
      2 * std::max({hidden * config.patches.patch_floats(),
                    hidden * (4 * config.attention_width() + 2 * config.mlp_width),
                    config.merged_width() * (config.merged_width() + config.text_hidden)});
  const size_t position_bytes =
      (config.table.area() * 3 / 2 + MaxTilePatches(config, backend, patches)) * hidden *
      sizeof(float);
  return backend.BufferSize(patches, hidden) +
         backend.BufferSize(RoundUp(patches, kKvBlockPositions), CacheCols(config)) +
         Scratch::Size(backend, TileFloats(config, backend, patches)) +
         backend.BufferSize(1, std::max(hidden, config.text_hidden)) * 2 +
         MemorySize{image.peak_bytes + position_bytes + weight_bytes,
                    HeldWeights::DeviceBytes(backend.memory(), weight_bytes, 4)};
}

double ImageEncoder::PatchFlops(const VisionConfig& config, size_t patches, Stage stage) {
  const size_t hidden = config.hidden, width = config.attention_width();
  const size_t multiplies = stage == Stage::kEmbed         ? hidden * config.patches.patch_floats()
                            : stage == Stage::kFillKvCache ? 2 * hidden * width
                            : stage == Stage::kAttend
                                ? 2 * (hidden * (width + config.mlp_width) + patches * width)
                                : hidden * (config.merged_width() + config.text_hidden);
  return 2 * static_cast<double>(multiplies);
}

double ImageEncoder::Flops(const VisionConfig& config, const PreprocessedImage& image) {
  const auto of = [&](Stage stage) { return PatchFlops(config, image.grid.area(), stage); };
  return static_cast<double>(image.grid.area()) *
         (of(Stage::kEmbed) +
          static_cast<double>(config.layers) * (of(Stage::kFillKvCache) + of(Stage::kAttend)) +
          of(Stage::kProject));
}

ImageEncoder::ImageEncoder(const VisionCheckpoint& checkpoint, Backend& backend,
                           const PreprocessedImage& image, Precision precision, Sink sink)
    : checkpoint_(checkpoint),
      config_(checkpoint.config),
      ops_(backend),
      grid_(image.grid),
      precision_(precision),
      sink_(std::move(sink)),
      rope_table_(config_.head_dim, grid_),
      patches_(image.patches()),
      hidden_(backend.Allocate(grid_.area(), config_.hidden)),
      cache_(backend.Allocate(RoundUp(grid_.area(), kKvBlockPositions), CacheCols(config_))),
      scratch_(backend, TileFloats(config_, backend, grid_.area())) {
  SLUICE_CHECK(patches_.size() == grid_.area() * config_.patches.patch_floats());
}

double ImageEncoder::Step(double flops) {
  SLUICE_CHECK(!done());
  // A step takes whole tokens, and whole vectors of queries.
  const size_t unit = 12 * PatchesOfToken(config_);
  const double each = PatchFlops(config_, grid_.area(), stage_);
  const size_t max_count = MaxTilePatches(config_, ops_, grid_.area() - next_);
  const size_t count = std::min(
      max_count,
      RoundUp(static_cast<size_t>(std::clamp(flops / each, 1.0, static_cast<double>(max_count))),
              unit));
  const Scratch::Scope scope(scratch_);
  if (stage_ == Stage::kEmbed) Embed(count);
  if (stage_ == Stage::kFillKvCache) FillKvCache(count);
  if (stage_ == Stage::kAttend) Attend(count);
  if (stage_ == Stage::kProject) Project(count);
  ops_.Finish();
  next_ += count;
  if (next_ == grid_.area()) NextStage();
  return each * static_cast<double>(count);
}

void ImageEncoder::NextStage() {
  next_ = 0;
  if (stage_ == Stage::kEmbed)
    std::tie(patches_, table_) = std::pair<std::vector<float>, std::vector<float>>();
  const bool further_layer = stage_ == Stage::kAttend && ++layer_ < config_.layers;
  stage_ = further_layer ? Stage::kFillKvCache : static_cast<Stage>(static_cast<int>(stage_) + 1);
}

void ImageEncoder::Embed(size_t count) {
  if (next_ == 0) {
    LoadWeights({checkpoint_.patch_embedding}, {});
    table_ =
        HeldWeights(checkpoint_.shards, BackendMemory::Host()).Floats(checkpoint_.position_table);
  }
  const size_t width = config_.patches.patch_floats();
  const Tensor h = hidden_.Rows(next_, count);
  const Tensor pixels = scratch_.Upload({&patches_[next_ * width], count * width}, count);
  ops_.MatMul({{matrices_[0], pixels, h, precision_}});
  ops_.Add(scratch_.Upload(vision::PositionRows(config_, table_, grid_, next_, count), count), h,
           1);
}

void ImageEncoder::FillKvCache(size_t count) {
  const VisionLayerTensors& t = checkpoint_.layers[layer_];
  if (next_ == 0) LoadWeights({t.qkv, t.out, t.up, t.down}, {t.attention_norm, t.mlp_norm});
  const size_t width = config_.attention_width(), head = config_.head_dim;
  const Tensor x = Normed(hidden_.Rows(next_, count), gains_[0]);
  const Tensor keys = MatMul(matrices_[0].Rows(width, width), x),
               values = MatMul(matrices_[0].Rows(2 * width, width), x);
  Rope(keys);
  const Tensor entries = scratch_.Take(count, 2 * width), pairs = entries.Reshaped(2 * head);
  ops_.Copy(values.Reshaped(head), pairs.Cols(0, head));
  ops_.Copy(keys.Reshaped(head), pairs.Cols(head, head));
  ops_.Copy(entries, cache_.Rows(next_, count).Cols(0, entries.cols));
}

void ImageEncoder::Attend(size_t count) {
  const Tensor h = hidden_.Rows(next_, count);
  const Tensor queries =
      MatMul(matrices_[0].Rows(0, config_.attention_width()), Normed(h, gains_[0]));
  Rope(queries);
  ops_.FullAttention({.heads = config_.heads,
                      .query = queries,
                      .cache = cache_.Cols(0, 2 * queries.cols),
                      .positions = grid_.area(),
                      .scale = 1 / std::sqrt(static_cast<float>(config_.head_dim)),
                      .out = queries,
                      .spare = scratch_.Take(2, count * queries.cols),
                      .precision = precision_});
  ops_.Add(MatMul(matrices_[1], queries), h, 1);
  const Tensor inner = MatMul(matrices_[2], Normed(h, gains_[1]));
  ops_.Gelu(inner, GeluForm::kTanh);
  ops_.Add(MatMul(matrices_[3], inner), h, 1);
}

void ImageEncoder::Project(size_t count) {
  if (next_ == 0)
    LoadWeights({checkpoint_.projector_in, checkpoint_.projector_out},
                {checkpoint_.final_norm, checkpoint_.projector_norm});
  const size_t merge = config_.patches.merge, each = merge * merge, across = grid_.width / merge;
  std::vector<uint32_t> patches;
  for (size_t at = next_; at < next_ + count; ++at) {
    const size_t token = at / each, y = token / across * merge + at % each / merge,
                 x = token % across * merge + at % merge;
    patches.push_back(static_cast<uint32_t>(y * grid_.width + x));
  }
  const Tensor gathered = scratch_.Take(count, config_.hidden);
  ops_.GatherRows(hidden_, patches, gathered);
  const size_t width = config_.merged_width();
  const Tensor merged = {Normed(gathered, gains_[0]).data, count / each, width, width};
  const Tensor inner = MatMul(matrices_[0], merged);
  ops_.Gelu(inner, GeluForm::kErf);
  const Tensor embeddings = MatMul(matrices_[1], inner);
  ops_.RmsNorm(embeddings, gains_[1], config_.projector_epsilon, embeddings);
  sink_(next_ / each, merged, embeddings);
}

void ImageEncoder::LoadWeights(std::initializer_list<TensorRef> matrices,
                               std::initializer_list<TensorRef> gains) {
  matrices_.clear();
  gains_.clear();
  HeldWeights& weights = weights_.emplace(checkpoint_.shards, ops_.memory());
  for (const TensorRef& each : matrices) matrices_.push_back(weights.OnBackend(each));
  for (const TensorRef& each : gains)
    ops_.Upload(weights.Floats(each), gains_.emplace_back(ops_.Allocate(1, each.elements())));
}

Tensor ImageEncoder::Normed(const Tensor& x, const Tensor& gain) {
  const Tensor out = scratch_.Take(x.rows, x.cols);
  ops_.RmsNorm(x, gain, kTowerEpsilon, out);
  return out;
}

void ImageEncoder::Rope(const Tensor& heads) {
  const Tensor cos_sin = scratch_.Upload(rope_table_.CosSin(next_, heads.rows), heads.rows);
  ops_.Rope(heads, config_.heads, cos_sin, {Pairing::kNeighbours});
}

}  // namespace sluice
