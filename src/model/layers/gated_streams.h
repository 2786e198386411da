// Several residual streams that never mix. A sublayer reads their mean, after each has been normed
// and each channel gated, and its output is added to each stream with a gate of that stream's own.
#pragma once

#include "model/architecture.h"

namespace sluice {

struct GatedStreamsTensors {
  size_t streams = 0;
  float norm_epsilon = 0;
  float gain_offset = 0;
  TensorRef norm;                // The gains of all streams.
  WeightRef read_down, read_up;  // The two factors of the channels' gates.
  WeightRef write;               // A row for each stream's gate. Empty before the head.
};

ResidualSpec GatedStreams(const GatedStreamsTensors& tensors);

}  // namespace sluice
