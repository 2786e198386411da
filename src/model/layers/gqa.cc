#include "model/layers/gqa.h"

#include <cmath>

namespace sluice {
namespace {

class Gqa final : public Sublayer {
 public:
  // Adds its layer of the KV cache to `state`.
  Gqa(const GqaConfig& config, const GqaTensors& tensors, VectorLoader& load, StateShape& state)
      : config_(config),
        t_(tensors),
        rope_table_(config_.rope, config_.head_dim),
        q_gain_(load.Row(t_.q_norm)),
        k_gain_(load.Row(t_.k_norm)),
        kv_layer_(state.kv_widths.size()) {
    state.kv_widths.push_back(2 * config_.groups * config_.head_dim);
  }

  RowCost extra_cost() const override {
    return {.flops_per_position = 4.0 * t_.q.rows,
            .scratch_floats = t_.q.rows + 2 * size_t{t_.k.rows} + config_.head_dim};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const auto [q, k, v] = tile.ProjectAll(x, t_.q, t_.k, t_.v);
    const Tensor cos_sin = CosSin(tile);
    NormAndRope(tile, q, q_gain_, cos_sin);
    NormAndRope(tile, k, k_gain_, cos_sin);

    const size_t width = config_.head_dim;
    const Tensor cache_rows = tile.Take(2 * k.cols), pairs = cache_rows.Reshaped(2 * width);
    tile.ops.Copy(v.Reshaped(width), pairs.Cols(0, width));
    tile.ops.Copy(k.Reshaped(width), pairs.Cols(width, width));

    const Tensor attended = tile.Take(q.cols);
    for (const Run& run : tile.runs) {
      const std::vector<Tensor> cache = run.sequence->KvCache(kv_layer_);
      run.sequence->WriteKvCache(kv_layer_, run.position, run.Of(cache_rows));
      tile.ops.Attention({.heads = config_.heads,
                          .absorbed = {.rows = run.rows},
                          .query = run.Of(q),
                          .cache = cache,
                          .first_position = run.position,
                          .scale = config_.scale.value_or(1 / std::sqrt(static_cast<float>(width))),
                          .out = run.Of(attended),
                          .precision = run.precision,
                          .groups = config_.groups});
    }
    return tile.Project(t_.out, attended);
  }

 private:
  Tensor CosSin(const Tile& tile) const {
    std::vector<float> floats;
    for (const Run& run : tile.runs) rope_table_.AppendCosSin(run.position, run.rows, floats);
    return tile.scratch.Upload(floats, tile.rows);
  }

  void NormAndRope(const Tile& tile, const Tensor& heads, const Buffer& gain,
                   const Tensor& cos_sin) const {
    const Tensor each = heads.Reshaped(config_.head_dim);
    if (gain.rows != 0) tile.ops.RmsNorm(each, gain, config_.norm_epsilon, each);
    tile.ops.Rope(heads, heads.cols / config_.head_dim, cos_sin, Pairing::kHalves);
  }

  GqaConfig config_;
  GqaTensors t_;
  RopeTable rope_table_;
  Buffer q_gain_, k_gain_;
  size_t kv_layer_;
};

}  // namespace

SublayerSpec GqaAttention(const GqaConfig& config, const GqaTensors& t) {
  return {.matrices = {t.q, t.k, t.v, t.out}, .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<Gqa>(config, t, load, model.state);
          }};
}

}  // namespace sluice
