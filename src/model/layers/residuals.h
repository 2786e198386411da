#pragma once

#include <cstddef>

#include "model/checkpoint/model_tensors.h"
#include "model/tile.h"
#include "model/vectors.h"

namespace sluice::decoder {

// What a sublayer reads: a softmax mixture of the saved residuals and the running sum, normed.
// With none saved, that is the ordinary pre-norm of the running sum.
class ResidualInput {
 public:
  // `saved` of the pass's saved residuals have been written by then.
  ResidualInput(VectorLoader& load, const MixerTensors& mixer, const TensorRef& gain, size_t saved,
                float epsilon);

  // In a temporary.
  Tensor operator()(const Tile& tile) const;

 private:
  void Mix(const Tile& tile, size_t pass_row, Tensor out) const;

  Buffer probe_;
  Buffer gain_;
  size_t saved_;
  float epsilon_;
};

}  // namespace sluice::decoder
