#include "model/decoder.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/error.h"
#include "model/layers/moe.h"

namespace sluice {
namespace {

constexpr std::string_view kAttention = "attention";

constexpr size_t AttentionBlock(size_t layer) { return 2 * layer; }
constexpr size_t FeedForwardBlock(size_t layer) { return 2 * layer + 1; }

// Lists the stages, which share the ownership of the sublayers that they run.
class Builder {
 public:
  Builder(const Checkpoint& checkpoint, const FloatReader& read, const IntegerReader& read_integers,
          Backend& backend)
      : config_(checkpoint.config),
        architecture_(checkpoint.architecture),
        read_(read),
        load_(read, backend, read_integers),
        model_{.hidden = config_.hidden,
               .vocabulary = config_.vocabulary,
               .streams = architecture_.streams,
               .experts = ExpertShapeOf(config_)} {}

  Model Build(const Taps& taps) && {
    AddEmbedding();
    for (size_t l = 0; l < config_.layers; ++l) {
      AddLayer(l, architecture_.layers[l]);
      AddTaps(l, taps);
    }
    AddHead();
    for (const size_t width : taps.kv_widths) model_.state.AddKvLayer({width});
    model_.state.lookahead = taps.lookahead;
    model_.tap_width = taps.layers.size() * config_.hidden;
    return std::move(model_);
  }

 private:
  // Every stage gets scratch for its normed input, besides what `cost` asks for.
  void Add(std::string_view name, StageKind kind, size_t layer, size_t block, const RowCost& cost,
           std::function<void(const Tile&)> run) {
    const RowCost input_cost = {.scratch_floats = config_.hidden};
    model_.stages.push_back({name, kind, layer, block, cost + input_cost, std::move(run)});
  }

  // The stage reads each token's row of the embedding from the files, so the table takes no memory.
  void AddEmbedding() {
    Add("embedding", StageKind::kRows, 0, 0, {},
        [read = read_, table = architecture_.embedding,
         scale = architecture_.embedding_scale](const Tile& tile) {
          std::vector<TensorRef> rows;
          for (const Run& run : tile.runs) {
            for (size_t i = 0; i < run.rows; ++i) {
              rows.push_back(
                  table.Row(Unmarked(run.sequence->tokens()[run.position + i], table.rows)));
            }
          }
          std::vector<float> floats = read(rows);
          for (float& each : floats) each *= scale;
          const Tensor streams = tile.Of(tile.activations.sum), first = streams.Cols(0, table.cols);
          tile.ops.Upload(floats, first);
          for (size_t col = first.cols; col < streams.cols; col += first.cols)
            tile.ops.Copy(first, streams.Cols(col, first.cols));
        });
  }

  void AddLayer(size_t l, const Layer& layer) {
    std::shared_ptr<const Moe> moe;
    if (layer.moe() != nullptr) {
      moe = std::make_shared<Moe>(config_, *layer.moe(), load_, model_.moe_layers++);
      AddPrefetch(l, moe, layer.feed_forward_residual);
    }
    if (layer.embedding.load) AddLayerEmbedding(l, layer.embedding);
    AddSublayer(kAttention, l, AttentionBlock(l), layer.attention, layer.attention_residual);
    moe ? AddMoe(l, moe, layer.feed_forward_residual)
        : AddSublayer("MLP", l, FeedForwardBlock(l), std::get<SublayerSpec>(layer.feed_forward),
                      layer.feed_forward_residual);
  }

  // Returns the loaded part, and what a row costs in it.
  template <typename Part>
  std::pair<std::shared_ptr<const Part>, RowCost> Load(const PartSpec<Part>& spec) {
    auto part = spec.load(load_, model_);
    return {part, RowCost::OfMatMuls(spec.matrices) + part->extra_cost()};
  }

  // The reads start before the attention of the layer before, but after that layer's own embedding,
  // since a pass keeps the numbers of only one table's rows.
  void AddLayerEmbedding(size_t l, const PartSpec<LayerEmbedding>& spec) {
    const auto [embedding, cost] = Load(spec);
    const size_t earlier = std::max<size_t>(l, 1) - 1;
    Add("table reads", StageKind::kRows, earlier, AttentionBlock(earlier), {},
        std::bind_front(&LayerEmbedding::StartReads, embedding));
    MoveLastBefore(
        [&](const Stage& each) { return each.name == kAttention && each.layer + 1 == l; });
    Add("table", StageKind::kRows, l, AttentionBlock(l), cost,
        std::bind_front(&LayerEmbedding::Add, embedding));
  }

  // Moves the newest stage before the first that `matches`, if there is one.
  void MoveLastBefore(const std::function<bool(const Stage&)>& matches) {
    std::vector<Stage>& stages = model_.stages;
    const auto found = std::ranges::find_if(stages, matches);
    if (found != stages.end()) std::rotate(found, stages.end() - 1, stages.end());
  }

  // The router also runs ahead of time, on the stream as it is before the routed experts of the
  // layer before. The drives can then go on from those reads to the predicted ones without a pause.
  void AddPrefetch(size_t l, const std::shared_ptr<const Moe>& moe,
                   const ResidualSpec& residual_spec) {
    const auto [residual, cost] = Load(residual_spec);
    Add("prefetch", StageKind::kPrefetch, l, FeedForwardBlock(l),
        {.scratch_floats = (moe->route_cost() + cost).scratch_floats},
        [moe, stream = residual](const Tile& tile) { moe->Prefetch(tile, *stream); });
    MoveLastBefore(
        [&](const Stage& each) { return each.kind == StageKind::kExperts && each.layer + 1 == l; });
  }

  void AddSublayer(std::string_view name, size_t l, size_t block, const SublayerSpec& spec,
                   const ResidualSpec& residual_spec) {
    const auto [sublayer, cost] = Load(spec);
    const auto [residual, residual_cost] = Load(residual_spec);
    Add(name, StageKind::kRows, l, block, cost + residual_cost,
        [part = sublayer, stream = residual](const Tile& tile) {
          stream->Write(tile, part->Forward(tile, stream->Read(tile)));
        });
  }

  // Routing comes first, so that the drives work while the shared experts compute.
  void AddMoe(size_t l, const std::shared_ptr<const Moe>& moe, const ResidualSpec& residual_spec) {
    const auto loaded = Load(residual_spec);
    const std::shared_ptr<const Residual>& residual = loaded.first;
    const RowCost writing = {.scratch_floats = loaded.second.scratch_floats};
    const ExpertShape& experts = model_.experts;
    const RowCost experts_cost = {.flops = static_cast<double>(experts.top_k) * experts.use_flops(),
                                  .scratch_floats = experts.top_k * experts.use_scratch_floats()};
    const size_t block = FeedForwardBlock(l);
    Add("routing", StageKind::kRouting, l, block, moe->route_cost() + loaded.second,
        [=](const Tile& tile) { moe->Route(tile, residual->Read(tile)); });
    Add("shared experts", StageKind::kRows, l, block, moe->share_cost() + writing,
        [=](const Tile& tile) { moe->Share(tile, *residual); });
    Add("routed experts", StageKind::kExperts, l, block, experts_cost, nullptr);
    Add("combining", StageKind::kRows, l, block, moe->combine_cost() + writing,
        [=](const Tile& tile) { moe->Combine(tile, *residual); });
  }

  // These stages name the block that the pass is at anyway, so that they disturb no read ahead.
  void AddTaps(size_t l, const Taps& taps) {
    for (size_t i = 0; i < taps.layers.size(); ++i) {
      if (taps.layers[i] != l) continue;
      Add("tap", StageKind::kRows, l, FeedForwardBlock(l), {}, [i](const Tile& tile) {
        const Tensor sum = tile.Of(tile.activations.sum);
        tile.ops.Copy(sum, tile.Of(tile.activations.taps).Cols(i * sum.cols, sum.cols));
      });
      if (i + 1 == taps.layers.size())
        Add("drafter", StageKind::kRows, l, FeedForwardBlock(l), taps.cost, taps.run);
    }
  }

  void AddHead() {
    const auto [residual, cost] = Load(architecture_.head_residual);
    Add("head", StageKind::kLogits, config_.layers, HeadBlock(config_.layers),
        RowCost::OfMatMuls({architecture_.head}) + cost,
        [stream = residual, head = architecture_.head,
         divisor = architecture_.logit_divisor](const Tile& tile) {
          const Tensor logits = tile.Project(head, stream->Read(tile));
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
  const Architecture& architecture_;
  FloatReader read_;
  VectorLoader load_;
  Model model_;
};

// Makes one block of the spine from a sublayer's matrices and those of the parts around it, and
// marks the ones that `form` rounds to int8.
template <typename... Specs>
Block SpineBlock(SpineForm form, SublayerSpec spec, const Specs&... around) {
  (std::ranges::copy(around.matrices, std::back_inserter(spec.matrices)), ...);
  for (WeightRef& each : spec.matrices) {
    const bool spared = spec.exact && each.codes.SamePlace(spec.exact.codes);
    each.codes.rounded = form == SpineForm::kInt8 && each.format == WeightFormat::kBf16 &&
                         !spared && each.cols % int8::kGroupWeights == 0;
  }
  return Block::OfMatrices(std::move(spec.matrices));
}

}  // namespace

ExpertShape ExpertShapeOf(const ModelConfig& config) {
  const MoeConfig& moe = config.moe;
  return {moe.top_k, moe.latent != 0 ? moe.latent : config.hidden, moe.expert_width, moe.limits};
}

Catalog MakeCatalog(const Checkpoint& checkpoint, SpineForm form) {
  Catalog catalog = {.shards = checkpoint.shards, .lookups = checkpoint.lookups, .form = form};
  for (const Layer& layer : checkpoint.architecture.layers) {
    const MoeTensors* moe = layer.moe();
    catalog.spine.push_back(
        SpineBlock(form, layer.attention, layer.attention_residual, layer.embedding));
    // A router is never rounded, as in other engines: a small error would choose other experts.
    catalog.spine.push_back(SpineBlock(form,
                                       moe != nullptr
                                           ? SublayerSpec{Moe::Matrices(*moe), moe->router}
                                           : std::get<SublayerSpec>(layer.feed_forward),
                                       layer.feed_forward_residual));
    catalog.experts.push_back(moe != nullptr ? moe->experts : std::span<const MlpWeights>());
  }
  catalog.spine.push_back(
      SpineBlock(form, {{checkpoint.architecture.head}}, checkpoint.architecture.head_residual));
  return catalog;
}

Model MakeModel(const Checkpoint& checkpoint, Store& store, Backend& backend, const Taps& taps) {
  // A NaN in an indexer's or a router's vector would change a choice, and never reach the logits.
  const auto read = [&](std::span<const TensorRef> tensors) {
    std::vector<float> values = store.ReadFloats(tensors);
    if (std::ranges::any_of(values, [](float value) { return std::isnan(value); })) {
      Fail(ErrorKind::kCheckpoint,
           "{} is damaged: a vector near byte {} holds a NaN. Download it again.",
           checkpoint.shards[tensors.front().shard]->path().string(), tensors.front().offset);
    }
    return values;
  };
  return MakeModel(checkpoint, read, std::bind_front(&Store::ReadIntegers, &store), backend, taps);
}

Model MakeModel(const Checkpoint& checkpoint, const FloatReader& read,
                const IntegerReader& read_integers, Backend& backend, const Taps& taps) {
  return Builder(checkpoint, read, read_integers, backend).Build(taps);
}

}  // namespace sluice
