#include "model/layers/hyper_connections.h"

#include <algorithm>

namespace sluice {
namespace {

class HyperConnected final : public Residual {
 public:
  HyperConnected(const HyperConnectionConfig& config, const HyperConnectionTensors& t,
                 VectorLoader& load, Model& model)
      : config_(config),
        projection_(load.Upload(load.Floats(t.projection), t.projection.rows)),
        bias_(load.Row(t.bias)),
        gain_(load.Row(t.norm)),
        ones_(load.Constant(projection_.cols, 1)) {
    const std::vector<float> by_kind = load.Floats(t.scale);
    std::vector<float> scale(bias_.cols);
    for (size_t i = 0; i < scale.size(); ++i)
      scale[i] = by_kind[std::min(i / config.streams, by_kind.size() - 1)];
    scale_ = load.Upload(scale, 1);
    model.stream_weights = std::max(model.stream_weights, bias_.cols);
  }

  RowCost extra_cost() const override {
    return {.flops = 2 * static_cast<double>((projection_.rows + config_.streams + 2) *
                                             projection_.cols),
            .scratch_floats = 2 * projection_.cols + bias_.cols};
  }

  Tensor Read(const Tile& tile) const override {
    const bool writes = bias_.cols > config_.streams;
    return writes ? ReadWith(tile, tile.Of(tile.activations.stream_weights)) : Peek(tile);
  }
  Tensor Peek(const Tile& tile) const override { return ReadWith(tile, tile.Take(bias_.cols)); }

  void Write(const Tile& tile, const Tensor& output) const override {
    const size_t n = config_.streams;
    const Tensor streams = tile.Of(tile.activations.sum), before = tile.Take(streams.cols);
    tile.ops.Copy(streams, before);
    tile.ops.MixStreams({before, tile.Of(tile.activations.stream_weights).Cols(2 * n, n * n),
                         streams, output.cols});
    WriteMore(tile, output);
  }

  void WriteMore(const Tile& tile, const Tensor& output) const override {
    tile.ops.MixStreams(
        {.x = output,
         .weights = tile.Of(tile.activations.stream_weights).Cols(config_.streams, config_.streams),
         .out = tile.Of(tile.activations.sum),
         .width = output.cols,
         .accumulate = true});
  }

 private:
  // Computes the connection's weights into `weights`, and returns the sublayer's input.
  Tensor ReadWith(const Tile& tile, const Tensor& weights) const {
    const Tensor x = tile.Take(gain_.cols);
    const Scratch::Scope scope(tile.scratch);
    const Tensor streams = tile.Stream(), normed = tile.Take(streams.cols);
    tile.ops.RmsNorm(streams, ones_, config_.norm_epsilon, normed);
    tile.ops.DotProducts({normed, projection_, weights});
    tile.ops.StreamWeights(
        {weights, scale_, bias_, config_.streams, config_.sinkhorn_iterations, config_.epsilon});
    tile.ops.MixStreams({streams, weights.Cols(0, config_.streams), x, x.cols});
    tile.ops.RmsNorm(x, gain_, config_.norm_epsilon, x);
    return x;
  }

  HyperConnectionConfig config_;
  Buffer projection_, bias_, gain_, ones_, scale_;
};

}  // namespace

ResidualSpec HyperConnection(const HyperConnectionConfig& config,
                             const HyperConnectionTensors& tensors) {
  return {.load = [=](VectorLoader& load, Model& model) {
    return std::make_shared<HyperConnected>(config, tensors, load, model);
  }};
}

}  // namespace sluice
