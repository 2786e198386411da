#include "model/layers/kda.h"

#include <algorithm>

#include "base/rounding.h"

namespace sluice {
namespace {

template <size_t kCount>
std::array<Tensor, kCount> RowsOfEach(std::array<Tensor, kCount> all, size_t first, size_t count) {
  for (Tensor& each : all) each = each.Rows(first, count);
  return all;
}

class Kda final : public Sublayer {
 public:
  // Adds its recurrent state, and its part of the replay log, to `state`.
  Kda(const KdaConfig& config, const KdaTensors& tensors, VectorLoader& load, StateShape& state)
      : config_(config),
        t_(tensors),
        q_taps_(load.Transposed(t_.q_conv)),
        k_taps_(load.Transposed(t_.k_conv)),
        v_taps_(load.Transposed(t_.v_conv)),
        decay_bias_(load.Row(t_.dt_bias)),
        log_rate_(load.Row(t_.a_log)),
        out_gain_(load.Row(t_.out_norm)),
        state_offset_(state.recurrent_floats),
        // The replay log begins with room for a replay's outputs, which nobody reads.
        replay_log_offset_(std::max(state.replay_log_floats, width())) {
    state.recurrent_floats += state_rows() * width();
    state.scratch_state_floats = state_rows() * width();
    state.replay_log_floats = replay_log_offset_ + 4 * width() + RoundUp(config_.heads, 32);
  }

  RowCost extra_cost() const override {
    const auto cells = static_cast<double>(width() * config_.head_dim);
    return {.flops = 7 * cells, .scratch_floats = width()};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const auto [q, k, v, decay_factor, beta, gate_or_factor] =
        tile.ProjectAll(x, t_.q, t_.k, t_.v, t_.f_a, t_.beta, t_.gate_a ? t_.gate_a : t_.gate);
    const Tensor decay = tile.Project(t_.f_b, decay_factor);
    const Tensor gate = t_.gate_a ? tile.Project(t_.gate, gate_or_factor) : gate_or_factor;

    const Tensor out = tile.Take(width());
    for (const Run& run : tile.runs) {
      Advance(tile.ops, run, RowsOfEach(Inputs{q, k, v, decay, beta}, run.tile_row, run.rows),
              run.Of(out));
    }
    const Tensor heads = out.Reshaped(config_.head_dim);
    tile.ops.RmsNorm(heads, out_gain_, config_.norm_epsilon, heads);
    tile.ops.SigmoidGate(gate, out);
    return tile.Project(t_.out, out);
  }

  // Advances the real state through the first `rows` speculative tokens, for Model::Keep.
  void Replay(Backend& ops, const Sequence& sequence, size_t rows) const {
    Recur(ops, RowsOfEach(ReplayLog(sequence), 0, rows),
          sequence.Recurrent(sequence.committed(), state_offset_, state_rows(), width()),
          sequence.ReplayLog(0, width()).Rows(0, rows));
  }

 private:
  // What the recurrence takes of each row: q, k, v, the decay and beta.
  using Inputs = std::array<Tensor, 5>;

  size_t width() const { return config_.heads * config_.head_dim; }
  // The layer's state has rows of width() floats: the delta rule's, then the convolutions' history.
  size_t state_rows() const { return config_.head_dim + 3 * (config_.conv_taps - 1); }

  Inputs ReplayLog(const Sequence& sequence) const {
    Inputs inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t cols = i + 1 < inputs.size() ? width() : config_.heads;
      inputs[i] = sequence.ReplayLog(replay_log_offset_ + i * width(), cols);
    }
    return inputs;
  }

  // Speculative rows run on a copy of this layer's state, and leave their inputs for Replay.
  void Advance(Backend& ops, const Run& run, const Inputs& inputs, const Tensor& out) const {
    const Sequence& sequence = *run.sequence;
    const Tensor state = sequence.Recurrent(run.position, state_offset_, state_rows(), width());
    const size_t committed =
        std::clamp(sequence.committed(), run.position, run.position + run.rows) - run.position;
    if (committed > 0) Recur(ops, RowsOfEach(inputs, 0, committed), state, out.Rows(0, committed));
    if (committed == run.rows) return;

    const size_t rows = run.rows - committed,
                 earlier = run.position + committed - sequence.committed();
    const Inputs speculative = RowsOfEach(inputs, committed, rows);
    const Inputs replay_log = RowsOfEach(ReplayLog(sequence), earlier, rows);
    for (size_t i = 0; i < replay_log.size(); ++i) ops.Copy(speculative[i], replay_log[i]);
    const Tensor scratch_state = sequence.ScratchState(state_rows(), width());
    if (earlier == 0) ops.Copy(state, scratch_state);
    Recur(ops, speculative, scratch_state, out.Rows(committed, rows));
  }

  // Runs the convolutions and the delta rule, which advances `state` and overwrites `inputs`.
  void Recur(Backend& ops, const Inputs& inputs, const Tensor& state, const Tensor& out) const {
    const auto& [q, k, v, decay, beta] = inputs;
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
  size_t state_offset_;
  size_t replay_log_offset_;
};

}  // namespace

SublayerSpec KdaAttention(const KdaConfig& config, const KdaTensors& t) {
  return {.matrices = {t.q, t.k, t.v, t.f_a, t.f_b, t.beta, t.gate_a, t.gate, t.out},
          .load = [=](VectorLoader& load, Model& model) {
            auto kda = std::make_shared<Kda>(config, t, load, model.state);
            model.replays.emplace_back(std::bind_front(&Kda::Replay, kda));
            return kda;
          }};
}

}  // namespace sluice
