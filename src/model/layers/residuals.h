// The ways in which sublayers read the residual stream and add to it.
#pragma once

#include "model/architecture.h"

namespace sluice {

struct ResidualSpec {
  TensorRef gain;  // The gain of the RMS norm on the sublayer's input.
  float epsilon = 0;
  float output_scale = 1;

  // These are for attention residuals, and empty for the ordinary pre-norm residual. The input is
  // then a softmax mixture of the running sum and the sums of finished blocks of layers, which the
  // product of these two vectors scores.
  TensorRef mixer_norm, mixer_projection;
  // The running sum is saved, and the output begins a new one. A mixture of experts cannot start a
  // block, since its residual is loaded and written twice.
  bool starts_block = false;
};

// The sublayer reads the RMS norm of the stream, and its output times `output_scale` is added.
Loader<Residual> PreNorm(const ResidualSpec& spec);

}  // namespace sluice
