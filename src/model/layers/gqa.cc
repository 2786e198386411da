#include "model/layers/gqa.h"

#include <cmath>

namespace sluice {
namespace {

class Gqa final : public Sublayer {
 public:
  Gqa(const GqaConfig& config, const GqaTensors& tensors, VectorLoader& load, Model& model)
      : config_(config),
        t_(tensors),
        rope_table_(config_.rope, config_.head_dim - config_.unrotated),
        q_gain_(load.Gains(t_.q_norm, config_.gain_offset)),
        k_gain_(load.Gains(t_.k_norm, config_.gain_offset)),
        kv_layer_(model.state.AddKvLayer({.width = 2 * config_.groups * config_.head_dim,
                                          .most_read = t_.indexer.qk ? most_chosen() : SIZE_MAX})) {
    if (t_.indexer.qk) indexer_.emplace(t_.indexer, rope_table_, load, model);
  }

  RowCost extra_cost() const override {
    const double flops = 4.0 * t_.out.cols;
    const size_t scratch = t_.q.rows + 2 * size_t{t_.k.rows} + config_.head_dim;
    if (!indexer_) return {.flops_per_position = flops, .scratch_floats = scratch};
    return indexer_->extra_cost() + RowCost{.scratch_floats = scratch,
                                            .flops_per_chosen = flops,
                                            .most_chosen = most_chosen()};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const size_t width = config_.head_dim;
    const auto [q_and_gates, k, v, indexer_qk] = Project(tile, x);
    const Tensor q = config_.gated ? tile.Take(t_.out.cols) : q_and_gates;
    if (config_.gated)
      tile.ops.Copy(q_and_gates.Reshaped(2 * width).Cols(0, width), q.Reshaped(width));
    const Tensor cos_sin = rope_table_.OfRows(tile);
    NormAndRope(tile, q, q_gain_, cos_sin);
    NormAndRope(tile, k, k_gain_, cos_sin);
    const auto queries =
        indexer_ ? indexer_->QueriesOf(tile, indexer_qk, cos_sin) : Indexer::Queries();

    const Tensor cache_rows = tile.Take(2 * k.cols), pairs = cache_rows.Reshaped(2 * width);
    tile.ops.Copy(v.Reshaped(width), pairs.Cols(0, width));
    tile.ops.Copy(k.Reshaped(width), pairs.Cols(width, width));

    const Tensor attended = tile.Take(q.cols);
    for (const Run& run : tile.runs) {
      const std::vector<Tensor> cache = run.sequence->KvCache(kv_layer_);
      run.sequence->WriteKvCache(kv_layer_, run.position, run.Of(cache_rows));
      const Scratch::Scope scope(tile.scratch);
      AttendToChosen(
          tile.ops,
          {.heads = config_.heads,
           .absorbed = {.rows = run.rows},
           .query = run.Of(q),
           .cache = cache,
           .first_position = run.position,
           .scale = config_.scale.value_or(1 / std::sqrt(static_cast<float>(width))),
           .out = run.Of(attended),
           .precision = run.precision,
           .groups = config_.groups},
          indexer_ ? indexer_->Choose(tile, run, indexer_qk, queries) : SparseAttention());
    }
    if (config_.gated)
      tile.ops.SigmoidGate(q_and_gates.Reshaped(2 * width).Cols(width, width),
                           attended.Reshaped(width));
    return tile.Project(t_.out, attended);
  }

 private:
  size_t most_chosen() const { return t_.indexer.config.first_dropping_position(); }

  std::array<Tensor, 4> Project(const Tile& tile, const Tensor& x) const {
    if (indexer_) return tile.ProjectAll(x, t_.q, t_.k, t_.v, t_.indexer.qk);
    const auto [q, k, v] = tile.ProjectAll(x, t_.q, t_.k, t_.v);
    return {q, k, v, {}};
  }

  void NormAndRope(const Tile& tile, const Tensor& heads, const Buffer& gain,
                   const Tensor& cos_sin) const {
    const Tensor each = heads.Reshaped(config_.head_dim);
    if (gain.rows != 0) tile.ops.RmsNorm(each, gain, config_.norm_epsilon, each);
    tile.ops.Rope(heads, heads.cols / config_.head_dim, cos_sin,
                  {Pairing::kHalves, config_.unrotated});
  }

  GqaConfig config_;
  GqaTensors t_;
  RopeTable rope_table_;
  Buffer q_gain_, k_gain_;
  size_t kv_layer_;
  std::optional<RunIndexer> indexer_;
};

}  // namespace

SublayerSpec GqaAttention(const GqaConfig& config, const GqaTensors& t) {
  return {.matrices = {t.q, t.k, t.v, t.out, t.indexer.qk},
          .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<Gqa>(config, t, load, model);
          }};
}

}  // namespace sluice
