#include "model/decoder/gqa.h"

#include <cmath>

namespace sluice::decoder {

std::vector<TensorRef> Gqa::Matrices(const GqaTensors& t) { return {t.q, t.k, t.v, t.out}; }

Gqa::Gqa(const ModelConfig& config, const GqaTensors& tensors, VectorLoader& load,
         StateShape& state)
    : config_(config.gqa),
      t_(tensors),
      epsilon_(config.norm_epsilon),
      rotary_(config_.rope, config_.head_dim),
      q_gain_(load.Row(t_.q_norm)),
      k_gain_(load.Row(t_.k_norm)),
      cache_layer_(state.cache_widths.size()) {
  state.cache_widths.push_back(2 * config_.groups * config_.head_dim);
}

RowCost Gqa::cost() const {
  return RowCost::OfProducts(Matrices(t_)) +
         RowCost{.flops_per_position = 4.0 * t_.q.rows,
                 .scratch_floats = t_.q.rows + 2 * size_t{t_.k.rows} + config_.head_dim};
}

Tensor Gqa::Forward(const Tile& tile, const Tensor& x) const {
  const auto [q, k, v] = tile.ProjectAll(x, t_.q, t_.k, t_.v);
  const Tensor turns = Turns(tile);
  Position(tile, q, q_gain_, turns);
  Position(tile, k, k_gain_, turns);

  const size_t width = config_.head_dim;
  const Tensor cache_rows = tile.Take(2 * k.cols), pairs = cache_rows.Reshaped(2 * width);
  tile.ops.Copy(v.Reshaped(width), pairs.Cols(0, width));
  tile.ops.Copy(k.Reshaped(width), pairs.Cols(width, width));

  const Tensor attended = tile.Take(q.cols);
  for (const Run& run : tile.runs) {
    const std::vector<Tensor> cache = run.sequence->Cache(cache_layer_);
    run.sequence->WriteCache(cache_layer_, run.position, run.Of(cache_rows));
    tile.ops.LatentAttention(
        {.heads = config_.heads,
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

Tensor Gqa::Turns(const Tile& tile) const {
  std::vector<float> floats;
  for (const Run& run : tile.runs) rotary_.AddTurns(run.position, run.rows, floats);
  const Tensor turns = tile.Take(config_.head_dim);
  tile.ops.Upload(floats, turns);
  return turns;
}

void Gqa::Position(const Tile& tile, const Tensor& heads, const Buffer& gain,
                   const Tensor& turns) const {
  const Tensor each = heads.Reshaped(config_.head_dim);
  if (config_.head_norms) tile.ops.RmsNorm(each, gain, epsilon_, each);
  tile.ops.Rotate(heads, heads.cols / config_.head_dim, turns, Pairing::kHalves);
}

}  // namespace sluice::decoder
