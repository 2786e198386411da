#include "model/layers/mla.h"

#include <cmath>

namespace sluice {
namespace {

// Moonshot's reference code does not pass rms_norm_eps to the two norms inside this layer.
constexpr float kInnerEpsilon = 1e-6f;

class Mla final : public Sublayer {
 public:
  // Adds its layer of the KV cache to `state`.
  Mla(const MlaConfig& config, const MlaTensors& tensors, VectorLoader& load, StateShape& state)
      : config_(config),
        t_(tensors),
        q_gain_(load.Row(t_.q_norm)),
        kv_gain_(load.Row(t_.kv_norm)),
        kv_layer_(
            state.AddKvLayer({.width = config_.kv_rank + config_.rope_dim,
                              .most_read = t_.indexer.k ? t_.indexer.config.keep : SIZE_MAX})) {
    if (t_.indexer.k) indexer_.emplace(t_.indexer, load, state);
  }

  RowCost extra_cost() const override {
    const size_t multiplies_per_position = config_.heads * (2 * config_.kv_rank + config_.rope_dim);
    const double flops = 2.0 * static_cast<double>(multiplies_per_position);
    const size_t scratch = 2 * config_.heads * config_.kv_rank;
    if (!indexer_) return {.flops_per_position = flops, .scratch_floats = scratch};
    return indexer_->extra_cost() + RowCost{.scratch_floats = scratch,
                                            .flops_per_chosen = flops,
                                            .most_chosen = t_.indexer.config.keep};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const auto [query_or_factor, cache_rows, gate] = Project(tile, x);
    // A row of the KV cache is the normed latent, and then the part of the key that all heads
    // share, which is neither normed nor rotated.
    const Tensor latent = cache_rows.Cols(0, config_.kv_rank);
    tile.ops.RmsNorm(latent, kv_gain_, kInnerEpsilon, latent);
    const Tensor query = t_.q_a ? QueryOf(tile, query_or_factor) : query_or_factor;
    const LatentHeads heads = {tile.ops, tile.scratch, config_, tile.weights(t_.kv_b),
                               tile.precision()};
    const Tensor absorbed = heads.AbsorbKeys(query);
    const auto indexed =
        indexer_ ? indexer_->Project(tile, x, query_or_factor) : PositionIndexer::Projected();

    const Tensor attended = tile.Take(absorbed.cols);
    for (const Run& run : tile.runs) {
      const std::vector<Tensor> cache = run.sequence->KvCache(kv_layer_);
      run.sequence->WriteKvCache(kv_layer_, run.position, run.Of(cache_rows));
      const Scratch::Scope scope(tile.scratch);
      AttendToChosen(
          tile.ops,
          {.heads = config_.heads,
           .absorbed = run.Of(absorbed),
           .query = run.Of(query),
           .cache = cache,
           .first_position = run.position,
           .scale = 1 / std::sqrt(static_cast<float>(config_.nope_dim + config_.rope_dim)),
           .out = run.Of(attended),
           .precision = run.precision},
          indexer_ ? indexer_->Choose(tile, run, indexed) : SparseAttention());
    }

    const Tensor values = heads.ExpandValues(attended);
    if (t_.gate) tile.ops.SigmoidGate(gate, values);
    return tile.Project(t_.out, values);
  }

 private:
  std::array<Tensor, 3> Project(const Tile& tile, const Tensor& x) const {
    const WeightRef& q = t_.q_a ? t_.q_a : t_.q;
    if (t_.gate) return tile.ProjectAll(x, q, t_.kv_a, t_.gate);
    const auto [query, cache_rows] = tile.ProjectAll(x, q, t_.kv_a);
    return {query, cache_rows, {}};
  }

  Tensor QueryOf(const Tile& tile, const Tensor& factor) const {
    tile.ops.RmsNorm(factor, q_gain_, kInnerEpsilon, factor);
    return tile.Project(t_.q, factor);
  }

  MlaConfig config_;
  MlaTensors t_;
  Buffer q_gain_, kv_gain_;
  size_t kv_layer_;
  std::optional<PositionIndexer> indexer_;
};

}  // namespace

// kv_b stays exact, because it is also multiplied transposed, which int8 does not support.
SublayerSpec MlaAttention(const MlaConfig& config, const MlaTensors& t) {
  return {.matrices = {t.q_a, t.q, t.kv_a, t.kv_b, t.gate, t.out, t.indexer.q, t.indexer.k,
                       t.indexer.head_weights},
          .exact = t.kv_b,
          .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<Mla>(config, t, load, model.state);
          }};
}

}  // namespace sluice
