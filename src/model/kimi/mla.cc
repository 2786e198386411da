#include "model/kimi/mla.h"

#include <algorithm>
#include <cmath>

namespace sluice::kimi {
namespace {

// The reference does not pass rms_norm_eps to the two norms inside this layer.
constexpr float kInnerEpsilon = 1e-6f;

void WriteToCache(Backend& ops, const Tensor& rows, size_t position,
                  std::span<const Tensor> cache) {
  for (size_t done = 0; done < rows.rows;) {
    const size_t within = (position + done) % kLatentBlockPositions;
    const size_t count = std::min(rows.rows - done, kLatentBlockPositions - within);
    ops.Copy(rows.Rows(done, count),
             cache[(position + done) / kLatentBlockPositions].Rows(within, count));
    done += count;
  }
}

}  // namespace

std::vector<TensorRef> Mla::Matrices(const MlaTensors& t) {
  return {t.q_a, t.q, t.kv_a, t.kv_b, t.gate, t.out};
}

Mla::Mla(const KimiConfig& config, const MlaTensors& tensors, VectorLoader& load, StateShape& state)
    : config_(config.mla),
      t_(tensors),
      q_gain_(load.Row(t_.q_norm)),
      kv_gain_(load.Row(t_.kv_norm)),
      cache_layer_(state.cache_layers++) {
  state.cache_width = config_.kv_rank + config_.rope_dim;
}

RowCost Mla::cost() const {
  const size_t products_per_position = config_.heads * (2 * config_.kv_rank + config_.rope_dim);
  return RowCost::OfProducts(Matrices(t_)) +
         RowCost{.flops_per_position = 2.0 * static_cast<double>(products_per_position),
                 .scratch_floats = 2 * config_.heads * config_.kv_rank};
}

Tensor Mla::Forward(const Tile& tile, const Tensor& x) const {
  const Tensor query = Query(tile, x);
  const Tensor absorbed = AbsorbKeys(tile, query);
  const Tensor cache_rows = CacheRows(tile, x);

  const Tensor attended = tile.Take(absorbed.cols);
  for (const Run& run : tile.runs) {
    const std::vector<Tensor> cache = run.sequence->Cache(cache_layer_);
    WriteToCache(tile.ops, run.Of(cache_rows), run.position, cache);
    tile.ops.LatentAttention(
        {.heads = config_.heads,
         .absorbed = run.Of(absorbed),
         .query = run.Of(query),
         .cache = cache,
         .first_position = run.position,
         .scale = 1 / std::sqrt(static_cast<float>(config_.nope_dim + config_.rope_dim)),
         .out = run.Of(attended),
         .precision = run.precision});
  }

  const Tensor values = ExpandValues(tile, attended);
  if (t_.gate) tile.ops.SigmoidGate(tile.Project(t_.gate, x), values);
  return tile.Project(t_.out, values);
}

Tensor Mla::Query(const Tile& tile, const Tensor& x) const {
  if (!t_.q_a) return tile.Project(t_.q, x);
  const Tensor factor = tile.Project(t_.q_a, x);
  tile.ops.RmsNorm(factor, q_gain_, kInnerEpsilon, factor);
  return tile.Project(t_.q, factor);
}

// The normed latent, then the key part that all heads share, which is neither normed nor rotated.
Tensor Mla::CacheRows(const Tile& tile, const Tensor& x) const {
  const Tensor rows = tile.Project(t_.kv_a, x);
  const Tensor latent = rows.Cols(0, config_.kv_rank);
  tile.ops.RmsNorm(latent, kv_gain_, kInnerEpsilon, latent);
  return rows;
}

// kv_b holds, head after head, the rows that make its keys and then those that make its values.
Tensor Mla::AbsorbKeys(const Tile& tile, const Tensor& query) const {
  const auto& c = config_;
  const Matrix kv_b = tile.weights(t_.kv_b);
  const Tensor absorbed = tile.Take(c.heads * c.kv_rank);
  std::vector<Product> heads;
  for (size_t head = 0; head < c.heads; ++head) {
    heads.push_back({kv_b.Rows(head * (c.nope_dim + c.value_dim), c.nope_dim),
                     query.Cols(head * (c.nope_dim + c.rope_dim), c.nope_dim),
                     absorbed.Cols(head * c.kv_rank, c.kv_rank), tile.precision()});
  }
  tile.ops.MultiplyTransposed(heads);
  return absorbed;
}

Tensor Mla::ExpandValues(const Tile& tile, const Tensor& attended) const {
  const auto& c = config_;
  const Matrix kv_b = tile.weights(t_.kv_b);
  const Tensor values = tile.Take(c.heads * c.value_dim);
  std::vector<Product> heads;
  for (size_t head = 0; head < c.heads; ++head) {
    heads.push_back({kv_b.Rows(head * (c.nope_dim + c.value_dim) + c.nope_dim, c.value_dim),
                     attended.Cols(head * c.kv_rank, c.kv_rank),
                     values.Cols(head * c.value_dim, c.value_dim), tile.precision()});
  }
  tile.ops.Multiply(heads);
  return values;
}

}  // namespace sluice::kimi
