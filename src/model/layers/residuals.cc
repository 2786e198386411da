#include "model/layers/residuals.h"

#include <vector>

namespace sluice {
namespace {

class PreNormResidual final : public Residual {
 public:
  PreNormResidual(const PreNormSpec& spec, VectorLoader& load, Model& model)
      : spec_(spec),
        probe_(load.Hadamard(spec.mixer_norm, spec.mixer_projection)),
        gain_(load.Gains(spec.gain, spec.gain_offset)),
        saved_(model.saved_residuals) {
    if (spec.starts_block) ++model.saved_residuals;
  }

  Tensor Read(const Tile& tile) const override {
    const Tensor x = tile.Take(gain_.cols);
    if (tile.adjacent()) {
      Mix(tile, tile.runs.front().pass_row, x);
    } else {
      for (const Run& run : tile.runs) Mix(tile, run.pass_row, run.Of(x));
    }
    return x;
  }

  void Write(const Tile& tile, const Tensor& output) const override {
    const Tensor sum = tile.Of(tile.activations.sum);
    if (spec_.starts_block) {
      tile.ops.Copy(sum, tile.Of(tile.activations.saved[saved_]));
      tile.ops.Zero(sum);
    }
    tile.ops.Add(output, sum, spec_.output_scale);
  }

 private:
  void Mix(const Tile& tile, size_t pass_row, Tensor out) const {
    std::vector<Tensor> candidates;
    candidates.reserve(saved_ + 1);
    for (size_t i = 0; i < saved_; ++i)
      candidates.push_back(tile.activations.saved[i].Rows(pass_row, out.rows));
    candidates.push_back(tile.activations.sum.Rows(pass_row, out.rows));
    if (saved_ > 0) tile.ops.MixResiduals(candidates, probe_, spec_.epsilon, out);
    tile.ops.RmsNorm(saved_ > 0 ? out : candidates.back(), gain_, spec_.epsilon, out);
  }

  PreNormSpec spec_;
  Buffer probe_, gain_;
  size_t saved_;  // How many blocks of layers have finished before this sublayer.
};

}  // namespace

ResidualSpec PreNorm(const PreNormSpec& spec) {
  return {.load = [spec](VectorLoader& load, Model& model) {
    return std::make_shared<PreNormResidual>(spec, load, model);
  }};
}

}  // namespace sluice
