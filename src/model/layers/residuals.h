// The ordinary residual stream, which a sublayer reads through a norm, and its form with attention
// residuals. hyper_connections.h and gated_streams.h have the schemes with several streams.
#pragma once

#include "model/architecture.h"

namespace sluice {

struct PreNormSpec {
  TensorRef gain;  // The gain of the RMS norm on the sublayer's input.
  float epsilon = 0;
  float output_scale = 1;
  float gain_offset = 0;  // It is added to the stored gain.

  // These are for attention residuals, and empty for the ordinary pre-norm residual. The input is
  // then a softmax mixture of the running sum and the sums of finished blocks of layers, which the
  // product of these two vectors scores.
  TensorRef mixer_norm, mixer_projection;
  // The running sum is saved, and the output begins a new one. A mixture of experts cannot start a
  // block, since its residual is loaded and written twice.
  bool starts_block = false;
};

// The sublayer reads the RMS norm of the stream, and its output times `output_scale` is added.
ResidualSpec PreNorm(const PreNormSpec& spec);

}  // namespace sluice
