#include "model/layers/gated_streams.h"

namespace sluice {
namespace {

class GatedResidual final : public Residual {
 public:
  GatedResidual(const GatedStreamsTensors& tensors, VectorLoader& load, Model& model)
      : t_(tensors),
        // Both gates and the mean divide the normed streams by their number, so the gains do that.
        gains_(load.Gains(t_.norm, t_.gain_offset, t_.streams, 1 / static_cast<float>(t_.streams))),
        ones_(load.Constant(t_.streams, 1)) {
    model.stream_weights = t_.streams;
  }

  RowCost extra_cost() const override { return {.scratch_floats = 2 * size_t{t_.read_up.rows}}; }

  Tensor Read(const Tile& tile) const override {
    return ReadStreams(tile, /*will_write=*/bool{t_.write});
  }
  Tensor Peek(const Tile& tile) const override { return ReadStreams(tile, /*will_write=*/false); }

  void Write(const Tile& tile, const Tensor& output) const override {
    tile.ops.MixStreams({.x = output,
                         .weights = tile.Of(tile.activations.stream_weights),
                         .out = tile.Of(tile.activations.sum),
                         .width = output.cols,
                         .factor = 2,
                         .accumulate = true});
  }

 private:
  Tensor ReadStreams(const Tile& tile, bool will_write) const {
    const size_t width = gains_.cols;
    const Tensor x = tile.Take(width);
    const Scratch::Scope scope(tile.scratch);
    const Tensor streams = tile.Stream(), normed = tile.Take(streams.cols);
    tile.ops.RmsNorm(streams.Reshaped(width), gains_, t_.norm_epsilon, normed.Reshaped(width));

    const Tensor factor = tile.Take(t_.read_down.rows);
    std::vector matmuls = {tile.MatMulOf(t_.read_down, normed, factor)};
    if (will_write)
      matmuls.push_back(tile.MatMulOf(t_.write, normed, tile.Of(tile.activations.stream_weights)));
    tile.ops.MatMul(matmuls);
    if (will_write) tile.ops.Sigmoid(matmuls.back().out);
    tile.ops.SigmoidGate(factor, factor);
    tile.ops.SigmoidGate(tile.Project(t_.read_up, factor), normed);
    tile.ops.MixStreams({normed, ones_.Repeated(tile.rows), x, width});
    return x;
  }

  GatedStreamsTensors t_;
  Buffer gains_, ones_;
};

}  // namespace

ResidualSpec GatedStreams(const GatedStreamsTensors& t) {
  return {.matrices = {t.read_down, t.read_up, t.write},
          .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<GatedResidual>(t, load, model);
          }};
}

}  // namespace sluice
