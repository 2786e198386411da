#include "model/layers/delta_net.h"

#include <algorithm>

#include "model/layers/recurrence.h"

namespace sluice {
namespace {

// The delta rule's state is square, so the narrower of keys and values is padded with zeros.
size_t PaddedDim(const DeltaNetConfig& c) { return std::max(c.key_dim, c.value_dim); }

// Returns the column of [qkv, decay] for each channel of the delta rule's q, k, v and decay.
std::vector<float> SourceColumns(const DeltaNetConfig& c) {
  const size_t size = PaddedDim(c), width = c.value_heads * size, keys = c.key_heads * c.key_dim;
  std::vector<float> columns(4 * width, -1);
  for (size_t at = 0; at < width; ++at) {
    const size_t head = at / size, channel = at % size;
    const size_t key = head / (c.value_heads / c.key_heads) * c.key_dim + channel;
    if (channel < c.key_dim) {
      columns[at] = static_cast<float>(key);
      columns[width + at] = static_cast<float>(keys + key);
    }
    if (channel < c.value_dim)
      columns[2 * width + at] = static_cast<float>(2 * keys + head * c.value_dim + channel);
    columns[3 * width + at] = static_cast<float>(c.qkv_width() + head);
  }
  return columns;
}

class DeltaNet final : public Sublayer {
 public:
  DeltaNet(const DeltaNetConfig& config, const DeltaNetTensors& tensors, VectorLoader& load,
           Model& model)
      : config_(config),
        t_(tensors),
        size_(PaddedDim(config)),
        width_(config.value_heads * size_),
        log_rate_(load.Row(t_.a_log)),
        out_gain_(load.Row(t_.out_norm)),
        // The state has rows of `width_` floats: the delta rule's, then the convolution's history.
        recurrence_(
            model,
            {size_ + 3 * (config.conv_taps - 1), width_, {4 * width_, config.value_heads}, width_},
            std::bind_front(&DeltaNet::Recur, this)) {
    const std::vector<float> columns = SourceColumns(config);
    columns_ = load.Upload(columns, 1);
    // The convolution takes each channel by itself, so it may come after the spreading.
    const std::vector<float> conv = load.Floats(t_.conv), dt_bias = load.Floats(t_.dt_bias);
    std::vector<float> taps(config.conv_taps * 3 * width_), decay_bias(width_);
    for (size_t at = 0; at < taps.size(); ++at) {
      const float source = columns[at % (3 * width_)];
      if (source >= 0)
        taps[at] = conv[static_cast<size_t>(source) * config.conv_taps + at / (3 * width_)];
    }
    for (size_t at = 0; at < width_; ++at) decay_bias[at] = dt_bias[at / size_];
    taps_ = load.Upload(taps, config.conv_taps);
    decay_bias_ = load.Upload(decay_bias, 1);
  }

  RowCost extra_cost() const override {
    return {.flops = 7 * static_cast<double>(width_ * size_), .scratch_floats = 6 * width_};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const Tensor projected = tile.Take(t_.qkv.rows + t_.decay.rows);
    const Tensor gate = tile.Take(t_.gate.rows), beta = tile.Take(t_.beta.rows);
    tile.ops.MatMul({tile.MatMulOf(t_.qkv, x, projected.Cols(0, t_.qkv.rows)),
                     tile.MatMulOf(t_.decay, x, projected.Cols(t_.qkv.rows, t_.decay.rows)),
                     tile.MatMulOf(t_.gate, x, gate), tile.MatMulOf(t_.beta, x, beta)});
    const Tensor spread = tile.Take(columns_.cols);
    tile.ops.GatherColumns(projected, columns_, spread);
    const Tensor heads = recurrence_.Advance(tile, {spread, beta}).Reshaped(size_);

    // The delta rule divides queries by the root of their padded size. The norm undoes the excess
    // if its epsilon shrinks as the squares do.
    const float shrinkage = static_cast<float>(config_.key_dim) / static_cast<float>(size_);
    const Tensor out = tile.Take(gate.cols);
    tile.ops.RmsNorm(heads.Cols(0, config_.value_dim), out_gain_, config_.norm_epsilon * shrinkage,
                     out.Reshaped(config_.value_dim));
    config_.sigmoid_gate ? tile.ops.SigmoidGate(gate, out) : tile.ops.Glu(gate, out, {});
    return tile.Project(t_.out, config_.sigmoid_gate ? out : gate);
  }

 private:
  void Recur(Backend& ops, std::span<const Tensor> inputs, const Tensor& state,
             const Tensor& out) const {
    const auto part = [&](size_t index) { return inputs[0].Cols(index * width_, width_); };
    ops.ShortConvolution(inputs[0].Cols(0, taps_.cols), taps_,
                         {state.row(size_), taps_.rows - 1, taps_.cols, taps_.cols});
    ops.DeltaRule({.q = part(0),
                   .k = part(1),
                   .v = part(2),
                   .decay = part(3),
                   .beta = inputs[1],
                   .decay_bias = decay_bias_,
                   .log_rate = log_rate_,
                   .state = state.Rows(0, size_).Reshaped(size_),
                   .out = out});
  }

  DeltaNetConfig config_;
  DeltaNetTensors t_;
  size_t size_, width_;  // The padded channels of one head, and of all heads.
  Buffer log_rate_, out_gain_, columns_, taps_, decay_bias_;
  Recurrence recurrence_;
};

}  // namespace

SublayerSpec DeltaNetAttention(const DeltaNetConfig& config, const DeltaNetTensors& t) {
  return {.matrices = {t.qkv, t.gate, t.beta, t.decay, t.out},
          .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<DeltaNet>(config, t, load, model);
          }};
}

}  // namespace sluice
