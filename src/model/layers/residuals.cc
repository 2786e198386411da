#include "model/layers/residuals.h"

#include <vector>

namespace sluice::decoder {

ResidualInput::ResidualInput(VectorLoader& load, const MixerTensors& mixer, const TensorRef& gain,
                             size_t saved, float epsilon)
    : probe_(load.Hadamard(mixer.norm, mixer.proj)),
      gain_(load.Row(gain)),
      saved_(saved),
      epsilon_(epsilon) {}

Tensor ResidualInput::operator()(const Tile& tile) const {
  const Tensor x = tile.Take(gain_.cols);
  if (tile.adjacent()) {
    Mix(tile, tile.runs.front().pass_row, x);
  } else {
    for (const Run& run : tile.runs) Mix(tile, run.pass_row, run.Of(x));
  }
  return x;
}

void ResidualInput::Mix(const Tile& tile, size_t pass_row, Tensor out) const {
  std::vector<Tensor> candidates;
  candidates.reserve(saved_);
  for (size_t i = 0; i < saved_; ++i) {
    candidates.push_back(tile.activations.saved[i].Rows(pass_row, out.rows));
  }
  candidates.push_back(tile.activations.sum.Rows(pass_row, out.rows));
  if (saved_ > 0) tile.ops.MixResiduals(candidates, probe_, epsilon_, out);
  tile.ops.RmsNorm(saved_ > 0 ? out : candidates.back(), gain_, epsilon_, out);
}

}  // namespace sluice::decoder
