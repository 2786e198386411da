// Hyper-connections: several residual streams, which a sublayer reads as one weighted sum. Its
// output is added to each with a weight, after the streams have been mixed by a doubly stochastic
// matrix. All these weights are computed from the streams, as StreamWeightsArgs describes.
#pragma once

#include "model/architecture.h"

namespace sluice {

struct HyperConnectionConfig {
  size_t streams = 0;
  size_t sinkhorn_iterations = 0;
  float epsilon = 0;
  float norm_epsilon = 0;
};

// Before the head, which only reads, the first three cover only the weights for reading.
struct HyperConnectionTensors {
  TensorRef projection;  // From all streams, normed as one row, to the logits of the weights.
  TensorRef bias;
  TensorRef scale;  // One each for the weights that read, that write and that mix.
  TensorRef norm;   // The gain of the RMS norm on the sublayer's input.
};

ResidualSpec HyperConnection(const HyperConnectionConfig& config,
                             const HyperConnectionTensors& tensors);

}  // namespace sluice
