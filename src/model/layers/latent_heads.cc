#include "model/layers/latent_heads.h"

#include <vector>

namespace sluice {

Tensor LatentHeads::AbsorbKeys(const Tensor& query) const {
  const MlaConfig& c = config;
  const Tensor absorbed = scratch.Take(query.rows, c.heads * c.kv_rank);
  std::vector<MatMulArgs> heads;
  heads.reserve(c.heads);
  for (size_t head = 0; head < c.heads; ++head) {
    heads.push_back({kv_b.Rows(head * (c.nope_dim + c.value_dim), c.nope_dim),
                     query.Cols(head * (c.nope_dim + c.rope_dim), c.nope_dim),
                     absorbed.Cols(head * c.kv_rank, c.kv_rank), precision});
  }
  ops.MatMulTransposed(heads);
  return absorbed;
}

Tensor LatentHeads::ExpandValues(const Tensor& attended) const {
  const MlaConfig& c = config;
  const Tensor values = scratch.Take(attended.rows, c.heads * c.value_dim);
  std::vector<MatMulArgs> heads;
  heads.reserve(c.heads);
  for (size_t head = 0; head < c.heads; ++head) {
    heads.push_back({kv_b.Rows(head * (c.nope_dim + c.value_dim) + c.nope_dim, c.value_dim),
                     attended.Cols(head * c.kv_rank, c.kv_rank),
                     values.Cols(head * c.value_dim, c.value_dim), precision});
  }
  ops.MatMul(heads);
  return values;
}

}  // namespace sluice
