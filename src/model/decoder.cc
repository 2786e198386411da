#include "model/decoder.h"

#include <algorithm>
#include <memory>

#include "model/layers/moe.h"

namespace sluice {
namespace {

constexpr size_t AttentionBlock(size_t layer) { return 2 * layer; }
constexpr size_t FeedForwardBlock(size_t layer) { return 2 * layer + 1; }

// Lists the stages, which share the ownership of the sublayers that they run.
class Builder {
 public:
  Builder(const Checkpoint& checkpoint, const FloatReader& read, Backend& backend)
      : config_(checkpoint.config),
        architecture_(checkpoint.architecture),
        read_(read),
        load_(read, backend),
        model_{.hidden = config_.hidden,
               .vocabulary = config_.vocabulary,
               .experts = ExpertShapeOf(config_)} {}

  Model Build(const Taps& taps) && {
    AddEmbedding();
    for (size_t l = 0; l < config_.layers; ++l) {
      AddLayer(l, architecture_.layers[l]);
      AddTaps(l, taps);
    }
    AddHead();
    std::ranges::copy(taps.kv_widths, std::back_inserter(model_.state.kv_widths));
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
          tile.ops.Upload(floats, tile.Of(tile.activations.sum));
        });
  }

  void AddLayer(size_t l, const Layer& layer) {
    std::shared_ptr<const Moe> moe;
    if (layer.moe() != nullptr) {
      moe = std::make_shared<Moe>(config_, *layer.moe(), load_, model_.moe_layers++);
      AddPrefetch(l, moe, layer.feed_forward_residual(load_, model_));
    }
    AddSublayer("attention", l, AttentionBlock(l), layer.attention, layer.attention_residual);
    moe ? AddMoe(l, moe, layer.feed_forward_residual(load_, model_))
        : AddSublayer("MLP", l, FeedForwardBlock(l), std::get<SublayerSpec>(layer.feed_forward),
                      layer.feed_forward_residual);
  }

  // The router also runs ahead of time, on the stream as it is before the routed experts of the
  // layer before. The drives can then go on from those reads to the predicted ones without a pause.
  void AddPrefetch(size_t l, const std::shared_ptr<const Moe>& moe,
                   const std::shared_ptr<const Residual>& residual) {
    Add("prefetch", StageKind::kPrefetch, l, FeedForwardBlock(l),
        {.scratch_floats = moe->route_cost().scratch_floats},
        [=](const Tile& tile) { moe->Prefetch(tile, residual->Read(tile)); });
    std::vector<Stage>& stages = model_.stages;
    const auto experts = std::ranges::find_if(stages, [&](const Stage& each) {
      return each.kind == StageKind::kExperts && each.layer + 1 == l;
    });
    if (experts != stages.end()) std::rotate(experts, stages.end() - 1, stages.end());
  }

  void AddSublayer(std::string_view name, size_t l, size_t block, const SublayerSpec& spec,
                   const Loader<Residual>& load_residual) {
    const auto sublayer = spec.load(load_, model_);
    const auto residual = load_residual(load_, model_);
    Add(name, StageKind::kRows, l, block,
        RowCost::OfMatMuls(spec.matrices) + sublayer->extra_cost(), [=](const Tile& tile) {
          residual->Write(tile, sublayer->Forward(tile, residual->Read(tile)));
        });
  }

  // Routing comes first, so that the drives work while the shared experts compute. Reading the
  // residual stream twice costs less than keeping the input for every row.
  void AddMoe(size_t l, const std::shared_ptr<const Moe>& moe,
              const std::shared_ptr<const Residual>& residual) {
    const ExpertShape& experts = model_.experts;
    const RowCost experts_cost = {.flops = static_cast<double>(experts.top_k) * experts.use_flops(),
                                  .scratch_floats = experts.top_k * experts.use_scratch_floats()};
    const size_t block = FeedForwardBlock(l);
    Add("routing", StageKind::kRouting, l, block, moe->route_cost(),
        [=](const Tile& tile) { moe->Route(tile, residual->Read(tile)); });
    Add("shared experts", StageKind::kRows, l, block, moe->share_cost(),
        [=](const Tile& tile) { moe->Share(tile, *residual); });
    Add("routed experts", StageKind::kExperts, l, block, experts_cost, nullptr);
    Add("combining", StageKind::kRows, l, block, moe->combine_cost(),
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
    Add("head", StageKind::kLogits, config_.layers, HeadBlock(config_.layers),
        RowCost::OfMatMuls({architecture_.head}),
        [residual = architecture_.head_residual(load_, model_), head = architecture_.head,
         divisor = architecture_.logit_divisor](const Tile& tile) {
          const Tensor logits = tile.Project(head, residual->Read(tile));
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

// Makes one block of the spine, and marks the matrices that `form` rounds to int8.
Block SpineBlock(SublayerSpec spec, SpineForm form) {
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
    catalog.spine.push_back(SpineBlock(layer.attention, form));
    // A router is never rounded, as in other engines: a small error would choose other experts.
    catalog.spine.push_back(SpineBlock(moe != nullptr
                                           ? SublayerSpec{Moe::Matrices(*moe), moe->router}
                                           : std::get<SublayerSpec>(layer.feed_forward),
                                       form));
    catalog.experts.push_back(moe != nullptr ? moe->experts : std::span<const MlpWeights>());
  }
  catalog.spine.push_back(SpineBlock({{checkpoint.architecture.head}}, form));
  return catalog;
}

Model MakeModel(const Checkpoint& checkpoint, Store& store, Backend& backend, const Taps& taps) {
  return MakeModel(checkpoint, std::bind_front(&Store::ReadFloats, &store), backend, taps);
}

Model MakeModel(const Checkpoint& checkpoint, const FloatReader& read, Backend& backend,
                const Taps& taps) {
  return Builder(checkpoint, read, backend).Build(taps);
}

}  // namespace sluice
