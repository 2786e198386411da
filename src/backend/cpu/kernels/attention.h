// Part of kernels.cc: causal attention on a paged KV cache, for one group of heads.
//
// All heads of the group read the same keys and values, so vectors run across queries and no sum
// crosses lanes. Each block of the cache has a softmax of its own, and the blocks are merged from
// first to last. So a query's bits depend neither on the vector width nor on the other queries.

// Turns `scores`, which is [positions, queries], into softmax weights that are not yet divided by
// their total. `to` gets each query's highest score and that total.
void Exponentiate(Tensor scores, float scale, const SoftmaxSums& to) {
  for (size_t col = 0; col < scores.cols; col += kLanes) {
    Vec highest = Load(scores.row(0) + col);
    for (size_t s = 1; s < scores.rows; ++s) highest = hn::Max(highest, Load(scores.row(s) + col));
    Vec total = Zeros();
    for (size_t s = 0; s < scores.rows; ++s) {
      const Vec weight = Exp(hn::Mul(hn::Sub(Load(scores.row(s) + col), highest), Splat(scale)));
      Store(weight, scores.row(s) + col);
      total = hn::Add(total, weight);
    }
    Store(highest, to.highest + col);
    Store(total, to.total + col);
  }
}

// Adds one block's sums to those of `all` earlier blocks, after scaling both to the higher score.
void MergeSums(const SoftmaxSums& block, float scale, const SoftmaxSums& all) {
  for (size_t col = 0; col < all.values.cols; col += kLanes) {
    const Vec highest = hn::Max(Load(all.highest + col), Load(block.highest + col));
    const Vec keep = Exp(hn::Mul(hn::Sub(Load(all.highest + col), highest), Splat(scale)));
    const Vec take = Exp(hn::Mul(hn::Sub(Load(block.highest + col), highest), Splat(scale)));
    const auto blend = [&](const float* from, float* to) HWY_ATTR {
      Store(hn::MulAdd(Load(from + col), take, hn::Mul(Load(to + col), keep)), to + col);
    };
    Store(highest, all.highest + col);
    blend(block.total, all.total);
    for (size_t i = 0; i < all.values.rows; ++i) blend(block.values.row(i), all.values.row(i));
  }
}

// Applies the causal mask to the last block. A hidden position weighs zero, which changes no sum.
void HideLaterPositions(Tensor last_scores, const Queries& own) {
  for (size_t later = 1; later < own.rows; ++later)
    std::fill_n(last_scores.row(last_scores.rows - own.rows + later), later * own.heads, -INFINITY);
}

// `queries` is [key channels, queries], so that the block's scores and its weighted values are each
// one OuterProduct. `scratch` is [kKvBlockPositions, queries].
void AttendToBlock(Tensor block, bool last, float scale, const Queries& own, Tensor queries,
                   Tensor scratch, const SoftmaxSums& to) {
  const Tensor scores = scratch.Rows(0, block.rows);
  OuterProduct({block.data + (block.cols - queries.rows), block.stride, 1}, queries, scores);
  if (last) HideLaterPositions(scores, own);
  Exponentiate(scores, scale, to);
  OuterProduct({block.data, 1, block.stride}, scores, to.values);
}

float SinkWeight(float sink, float highest, float scale) {
  return hn::GetLane(Exp(Splat(std::fma(-highest, scale, sink))));
}

// The indexer's scores. `queries` is [key channels, each row's heads], `scratch` is [keys, as many
// columns], and `scores` is [rows, keys].
void ScoreKeys(Tensor keys, Tensor queries, Tensor weights, Tensor scratch, Tensor scores) {
  OuterProduct({keys.data, keys.stride, 1}, queries, scratch);
  for (size_t row = 0; row < weights.rows; ++row) {
    float* const sums = scores.row(row);
    std::fill_n(sums, keys.rows, 0.0f);
    for (size_t head = 0; head < weights.cols; ++head) {
      const float weight = weights.row(row)[head];
      const float* dots = scratch.data + row * weights.cols + head;
      for (size_t key = 0; key < keys.rows; ++key)
        sums[key] = std::fma(weight, std::max(0.0f, dots[key * scratch.stride]), sums[key]);
    }
  }
}
