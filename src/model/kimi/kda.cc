#include "model/kimi/kda.h"

namespace sluice::kimi {

std::vector<TensorRef> Kda::Matrices(const KdaTensors& t) {
  return {t.q, t.k, t.v, t.f_a, t.f_b, t.beta, t.gate_a, t.gate, t.out};
}

Kda::Kda(const KimiConfig& config, const KdaTensors& tensors, VectorLoader& load, StateShape& state)
    : config_(config.kda),
      t_(tensors),
      epsilon_(config.norm_epsilon),
      q_taps_(load.Transposed(t_.q_conv)),
      k_taps_(load.Transposed(t_.k_conv)),
      v_taps_(load.Transposed(t_.v_conv)),
      decay_bias_(load.Row(t_.dt_bias)),
      log_rate_(load.Row(t_.a_log)),
      out_gain_(load.Row(t_.out_norm)),
      state_offset_(state.recurrent_floats),
      history_offset_(state_offset_ + width() * config_.head_dim) {
  state.recurrent_floats = history_offset_ + (config_.conv_taps - 1) * 3 * width();
}

RowCost Kda::cost() const {
  const auto cells = static_cast<double>(width() * config_.head_dim);
  return RowCost::OfProducts(Matrices(t_)) + RowCost{.flops = 7 * cells, .scratch_floats = width()};
}

Tensor Kda::Forward(const Tile& tile, const Tensor& x) const {
  const auto [q, k, v, decay_factor, beta, gate_or_factor] =
      tile.ProjectAll(x, t_.q, t_.k, t_.v, t_.f_a, t_.beta, t_.gate_a ? t_.gate_a : t_.gate);
  const Tensor decay = tile.Project(t_.f_b, decay_factor);
  const Tensor gate = t_.gate_a ? tile.Project(t_.gate, gate_or_factor) : gate_or_factor;

  const Tensor out = tile.Take(width());
  for (const Run& run : tile.runs) {
    const size_t past = config_.conv_taps - 1;
    const Tensor history = run.sequence->Recurrent(history_offset_, 3 * past, width());
    tile.ops.ShortConvolution(run.Of(q), q_taps_, history.Rows(0, past));
    tile.ops.ShortConvolution(run.Of(k), k_taps_, history.Rows(past, past));
    tile.ops.ShortConvolution(run.Of(v), v_taps_, history.Rows(2 * past, past));
    tile.ops.DeltaRule({.q = run.Of(q),
                        .k = run.Of(k),
                        .v = run.Of(v),
                        .decay = run.Of(decay),
                        .beta = run.Of(beta),
                        .decay_bias = decay_bias_,
                        .log_rate = log_rate_.Cols(0, config_.heads),  // The rest is padding.
                        .lowest_decay = config_.gate_lower_bound,
                        .state = run.sequence->Recurrent(state_offset_, width(), config_.head_dim),
                        .out = run.Of(out)});
  }
  const Tensor heads = out.Reshaped(config_.head_dim);
  tile.ops.RmsNorm(heads, out_gain_, epsilon_, heads);
  tile.ops.SigmoidGate(gate, out);
  return tile.Project(t_.out, out);
}

}  // namespace sluice::kimi
