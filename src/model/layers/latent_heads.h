// The two per-head matmuls of absorbed MLA, which take queries into the latent space of the KV
// cache and attention's results out of it. The MLA layer and the DSpark drafter both use them.
#pragma once

#include "backend/backend.h"
#include "backend/scratch.h"

namespace sluice {

struct MlaConfig {
  size_t heads = 0;
  size_t q_rank = 0;  // The rank of the query's two factors, or 0 if it is one projection.
  size_t kv_rank = 0;
  size_t nope_dim = 0;
  size_t rope_dim = 0;
  size_t value_dim = 0;
  bool output_gate = false;
};

struct LatentHeads {
  Backend& ops;
  Scratch& scratch;
  const MlaConfig& config;
  Matrix kv_b;  // For each head, the rows that make its keys and then those that make its values.
  Precision precision;

  // Takes [rows, heads * (nope_dim + rope_dim)] to a temporary of [rows, heads * kv_rank].
  Tensor AbsorbKeys(const Tensor& query) const;
  // Takes [rows, heads * kv_rank] to a temporary of [rows, heads * value_dim].
  Tensor ExpandValues(const Tensor& attended) const;
};

}  // namespace sluice
