#pragma once

#include "backend/backend.h"
#include "backend/scratch.h"

namespace sluice {

struct MlaConfig {
  size_t heads = 0;
  size_t q_rank = 0;  // 0: the query is one projection.
  size_t kv_rank = 0;
  size_t nope_dim = 0;
  size_t rope_dim = 0;
  size_t value_dim = 0;
  bool output_gate = false;
};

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
