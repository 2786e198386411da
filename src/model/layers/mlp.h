// A dense gated MLP: down * glu(gate * x, up * x).
#pragma once

#include "model/architecture.h"

namespace sluice {

SublayerSpec DenseMlp(const MlpWeights& weights, const GluLimits& limits = {});

}  // namespace sluice
