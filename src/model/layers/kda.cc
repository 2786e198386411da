#include "model/layers/kda.h"

#include "model/layers/recurrence.h"

namespace sluice {
namespace {

class Kda final : public Sublayer {
 public:
  Kda(const KdaConfig& config, const KdaTensors& tensors, VectorLoader& load, Model& model)
      : config_(config),
        t_(tensors),
        q_taps_(load.Transposed(t_.q_conv)),
        k_taps_(load.Transposed(t_.k_conv)),
        v_taps_(load.Transposed(t_.v_conv)),
        decay_bias_(load.Row(t_.dt_bias)),
        log_rate_(load.Row(t_.a_log)),
        out_gain_(load.Row(t_.out_norm)),
        // The state has rows of width() floats: the delta rule's, then the convolutions' history.
        recurrence_(model,
                    {config_.head_dim + 3 * (config_.conv_taps - 1),
                     width(),
                     {width(), width(), width(), width(), config_.heads},
                     width()},
                    std::bind_front(&Kda::Recur, this)) {}

  RowCost extra_cost() const override {
    const auto cells = static_cast<double>(width() * config_.head_dim);
    return {.flops = 7 * cells, .scratch_floats = width()};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const auto [q, k, v, decay_factor, beta, gate_or_factor] =
        tile.ProjectAll(x, t_.q, t_.k, t_.v, t_.f_a, t_.beta, t_.gate_a ? t_.gate_a : t_.gate);
    const Tensor decay = tile.Project(t_.f_b, decay_factor);
    const Tensor gate = t_.gate_a ? tile.Project(t_.gate, gate_or_factor) : gate_or_factor;

    const Tensor out = recurrence_.Advance(tile, {q, k, v, decay, beta});
    const Tensor heads = out.Reshaped(config_.head_dim);
    tile.ops.RmsNorm(heads, out_gain_, config_.norm_epsilon, heads);
    tile.ops.SigmoidGate(gate, out);
    return tile.Project(t_.out, out);
  }

 private:
  size_t width() const { return config_.heads * config_.head_dim; }

  // Runs the convolutions and the delta rule.
  void Recur(Backend& ops, std::span<const Tensor> inputs, const Tensor& state,
             const Tensor& out) const {
    const Tensor &q = inputs[0], &k = inputs[1], &v = inputs[2], &decay = inputs[3],
                 &beta = inputs[4];
    const size_t past = config_.conv_taps - 1;
    const Tensor history = state.Rows(config_.head_dim, 3 * past);
    ops.ShortConvolution(q, q_taps_, history.Rows(0, past));
    ops.ShortConvolution(k, k_taps_, history.Rows(past, past));
    ops.ShortConvolution(v, v_taps_, history.Rows(2 * past, past));
    ops.DeltaRule({.q = q,
                   .k = k,
                   .v = v,
                   .decay = decay,
                   .beta = beta,
                   .decay_bias = decay_bias_,
                   .log_rate = log_rate_.Cols(0, config_.heads),  // The rest is padding.
                   .lowest_decay = config_.gate_lower_bound,
                   .state = state.Rows(0, config_.head_dim).Reshaped(config_.head_dim),
                   .out = out});
  }

  KdaConfig config_;
  KdaTensors t_;
  Buffer q_taps_, k_taps_, v_taps_;
  Buffer decay_bias_, log_rate_, out_gain_;
  Recurrence recurrence_;
};

}  // namespace

SublayerSpec KdaAttention(const KdaConfig& config, const KdaTensors& t) {
  return {.matrices = {t.q, t.k, t.v, t.f_a, t.f_b, t.beta, t.gate_a, t.gate, t.out},
          .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<Kda>(config, t, load, model);
          }};
}

}  // namespace sluice
