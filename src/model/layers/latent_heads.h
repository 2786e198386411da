#pragma once

#include "backend/backend.h"
#include "backend/scratch.h"
#include "model/checkpoint/model_config.h"

namespace sluice {

// What takes queries into a latent cache's space, and results out of it. Both return temporaries.
struct LatentHeads {
  Backend& ops;
  Scratch& scratch;
  const MlaConfig& config;
  Matrix kv_b;  // Head after head, the rows that make its keys and then those that make its values.
  Precision precision;

  Tensor AbsorbKeys(const Tensor& query) const;
  Tensor ExpandValues(const Tensor& attended) const;
};

}  // namespace sluice
