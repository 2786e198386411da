#include "model/decoder.h"

#include <functional>
#include <memory>

#include "model/layers/feed_forward.h"
#include "model/layers/gqa.h"
#include "model/layers/kda.h"
#include "model/layers/mla.h"
#include "model/layers/residuals.h"

namespace sluice::decoder {
namespace {

// The spine's blocks: two for each layer, then the head. The embedding is read a row at a time.
constexpr size_t AttentionBlock(size_t layer) { return 2 * layer; }
constexpr size_t FeedForwardBlock(size_t layer) { return 2 * layer + 1; }
constexpr size_t HeadBlock(size_t layers) { return 2 * layers; }

// Lists the stages, which share the ownership of the layers that they run.
class Builder {
 public:
  Builder(const Checkpoint& checkpoint, const FloatReader& read, Backend& backend)
      : config_(checkpoint.config),
        tensors_(checkpoint.tensors),
        read_(read),
        load_(read, backend) {
    model_.hidden = config_.hidden;
    model_.vocabulary = config_.vocabulary;
    model_.embedding = tensors_.embedding;
    model_.head = tensors_.head;
    model_.head_block = HeadBlock(config_.layers.size());
    model_.experts = ExpertShapeOf(config_);
  }

  Model Build() && {
    AddEmbedding();
    for (size_t layer = 0; layer < config_.layers.size(); ++layer) {
      std::shared_ptr<Moe> moe;
      if (config_.layers[layer].moe) {
        moe =
            std::make_shared<Moe>(config_, tensors_.layers[layer].moe, load_, model_.moe_layers++);
        AddPrefetch(layer, moe);
      }
      AddAttention(layer);
      moe ? AddMoe(layer, moe) : AddDense(layer);
    }
    AddHead();
    return std::move(model_);
  }

 private:
  std::shared_ptr<ResidualInput> Input(const MixerTensors& mixer, const TensorRef& gain) {
    return std::make_shared<ResidualInput>(load_, mixer, gain, model_.saved_residuals,
                                           config_.norm_epsilon);
  }

  // Leaves room for the input besides `cost`.
  void Add(StageKind kind, size_t layer, size_t block, const RowCost& cost,
           std::function<void(const Tile&)> run) {
    const RowCost input_cost = {.scratch_floats = config_.hidden};
    model_.stages.push_back({kind, layer, block, cost + input_cost, std::move(run)});
  }

  void AddEmbedding() {
    Add(StageKind::kRows, 0, AttentionBlock(0), {},
        [read = read_, table = tensors_.embedding,
         scale = config_.embedding_scale](const Tile& tile) {
          std::vector<TensorRef> rows;
          for (const Run& run : tile.runs) {
            for (size_t i = 0; i < run.rows; ++i) {
              rows.push_back(
                  table.Row(Unmarked(run.sequence->tokens()[run.position + i], table.rows)));
            }
          }
          std::vector<float> floats = read(rows);
          for (float& each : floats) each *= scale;
          tile.ops.Upload(floats, tile.Of(tile.activations.sum));
        });
  }

  // The layer's router, on the residuals as they are before its attention. The drives would idle
  // during that.
  void AddPrefetch(size_t layer, const std::shared_ptr<Moe>& moe) {
    const LayerTensors& t = tensors_.layers[layer];
    const auto input = Input(t.mlp_mixer, t.mlp_norm);
    Add(StageKind::kPrefetch, layer, FeedForwardBlock(layer),
        {.scratch_floats = moe->route_cost().scratch_floats},
        [=](const Tile& tile) { moe->Prefetch(tile, (*input)(tile)); });
  }

  void AddAttention(size_t layer) {
    const LayerTensors& t = tensors_.layers[layer];
    std::shared_ptr<AttentionLayer> attention;
    if (config_.layers[layer].kda) {
      const auto kda = std::make_shared<Kda>(config_, t.kda, load_, model_.state);
      model_.replays.emplace_back(std::bind_front(&Kda::Replay, kda));
      attention = kda;
    } else if (t.gqa.q) {
      attention = std::make_shared<Gqa>(config_, t.gqa, load_, model_.state);
    } else {
      attention = std::make_shared<Mla>(config_, t.mla, load_, model_.state);
    }
    const auto input = Input(t.attention_mixer, t.attention_norm);
    const bool starts_block = config_.residual_block != 0 && layer % config_.residual_block == 0;
    const size_t slot = model_.saved_residuals;
    const float scale = config_.residual_scale;
    if (starts_block) ++model_.saved_residuals;

    Add(StageKind::kRows, layer, AttentionBlock(layer), attention->cost(), [=](const Tile& tile) {
      const Tensor x = (*input)(tile);
      if (starts_block) {
        const Tensor sum = tile.Of(tile.activations.sum);
        tile.ops.Copy(sum, tile.Of(tile.activations.saved[slot]));
        tile.ops.Zero(sum);
      }
      tile.AddToSum(attention->Forward(tile, x), scale);
    });
  }

  void AddDense(size_t layer) {
    const LayerTensors& t = tensors_.layers[layer];
    const auto input = Input(t.mlp_mixer, t.mlp_norm);
    Add(StageKind::kRows, layer, FeedForwardBlock(layer), RowCost::OfMatMuls(MlpMatrices(t.dense)),
        [input, dense = t.dense, limits = GluLimitsOf(config_), scale = config_.residual_scale](
            const Tile& tile) { tile.AddToSum(Mlp(tile, dense, limits, (*input)(tile)), scale); });
  }

  // Routing comes first, so that the drives work while the shared experts compute. Mixing the input
  // twice costs less than keeping it for every row.
  void AddMoe(size_t layer, const std::shared_ptr<Moe>& moe) {
    const LayerTensors& t = tensors_.layers[layer];
    const auto input = Input(t.mlp_mixer, t.mlp_norm);
    const ExpertShape& experts = model_.experts;
    const RowCost experts_cost = {.flops = static_cast<double>(experts.top_k) * experts.use_flops(),
                                  .scratch_floats = experts.top_k * experts.use_scratch_floats()};
    const size_t block = FeedForwardBlock(layer);

    Add(StageKind::kRouting, layer, block, moe->route_cost(),
        [=](const Tile& tile) { moe->Route(tile, (*input)(tile)); });
    Add(StageKind::kRows, layer, block, moe->share_cost(),
        [=](const Tile& tile) { moe->Share(tile, (*input)(tile)); });
    Add(StageKind::kExperts, layer, block, experts_cost, nullptr);
    Add(StageKind::kRows, layer, block, moe->combine_cost(),
        [=](const Tile& tile) { moe->Combine(tile); });
  }

  void AddHead() {
    const size_t layers = config_.layers.size();
    const auto input = Input(tensors_.output_mixer, tensors_.output_norm);
    Add(StageKind::kLogits, layers, model_.head_block, RowCost::OfMatMuls({tensors_.head}),
        [input, head = tensors_.head, divisor = config_.logit_divisor](const Tile& tile) {
          const Tensor logits = tile.Project(head, (*input)(tile));
          std::vector<float> row(logits.cols);
          for (const Run& run : tile.runs) {
            for (size_t i = 0; i < run.rows; ++i) {
              tile.ops.Download(run.Of(logits).Rows(i, 1), row);
              if (divisor != 1) {
                for (float& logit : row) logit /= divisor;
              }
              run.listener->OnLogits(run.position + i, row);
            }
          }
        });
  }

  const ModelConfig& config_;
  const ModelTensors& tensors_;
  FloatReader read_;
  VectorLoader load_;
  Model model_;
};

// Routers stay exact, as other engines keep them, and so does the one matrix that is also
// multiplied transposed.
Block SpineBlock(std::vector<TensorRef> matrices, SpineForm form, const TensorRef& exact) {
  for (TensorRef& each : matrices) {
    const bool spared = exact && each.shard == exact.shard && each.offset == exact.offset;
    each.rounded = form == SpineForm::kInt8 && !spared && each.cols % int8::kGroupWeights == 0;
  }
  return Block(std::move(matrices));
}

}  // namespace

ExpertShape ExpertShapeOf(const ModelConfig& config) {
  const MoeConfig& moe = config.moe;
  return {moe.top_k, moe.latent != 0 ? moe.latent : config.hidden, moe.expert_width,
          GluLimitsOf(config)};
}

Catalog MakeCatalog(const Checkpoint& checkpoint, SpineForm form) {
  Catalog catalog = {.shards = checkpoint.shards, .lookups = checkpoint.lookups, .form = form};
  for (size_t layer = 0; layer < checkpoint.config.layers.size(); ++layer) {
    const LayerKind kind = checkpoint.config.layers[layer];
    const LayerTensors& t = checkpoint.tensors.layers[layer];
    catalog.spine.push_back(SpineBlock(kind.kda  ? Kda::Matrices(t.kda)
                                       : t.gqa.q ? Gqa::Matrices(t.gqa)
                                                 : Mla::Matrices(t.mla),
                                       form, t.mla.kv_b));
    catalog.spine.push_back(
        SpineBlock(kind.moe ? Moe::Matrices(t.moe) : MlpMatrices(t.dense), form, t.moe.router));
    catalog.experts.emplace_back(t.moe.experts);
  }
  catalog.spine.push_back(SpineBlock({checkpoint.tensors.head}, form, {}));
  return catalog;
}

Model MakeModel(const Checkpoint& checkpoint, Store& store, Backend& backend) {
  return MakeModel(checkpoint, std::bind_front(&Store::ReadFloats, &store), backend);
}

Model MakeModel(const Checkpoint& checkpoint, const FloatReader& read, Backend& backend) {
  return Builder(checkpoint, read, backend).Build();
}

}  // namespace sluice::decoder
