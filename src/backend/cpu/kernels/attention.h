// Part of kernels.cc: causal attention on a paged KV cache, for one group of heads.
//
// All heads of the group read the same keys and values, so vectors run across queries and no sum
// crosses lanes. Each block of the cache has a softmax of its own, and the blocks are merged from
// first to last. So a query's bits depend neither on the vector width nor on the other queries.

// Softmax-weighted sums that are not yet divided by their total. Columns are queries.
struct Attended {
  float* highest;  // The score whose exponential counts as 1.
  float* total;
  Tensor values;  // [rank, queries]
};

// Turns `scores`, which is [positions, queries], into softmax weights that are not yet divided by
// their total. `to` gets each query's highest score and that total.
void Exponentiate(Tensor scores, float scale, const Attended& to) {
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
void Merge(const Attended& block, float scale, const Attended& all) {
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

// Computes the outputs of the queries in `own`. They are first transposed to [key channels,
// queries], so that a block's scores and its weighted values are each one OuterProduct.
void Attend(const AttentionArgs& args, const Queries& own, Workspace& workspace) {
  const size_t rank = args.out.cols / args.heads;
  const size_t absorbed_width = args.absorbed.cols / args.heads;
  const size_t shared_width = args.cache.front().cols - rank;
  const size_t width = absorbed_width + shared_width;
  const size_t query_width = args.query.cols / args.heads;
  const size_t count = own.rows * own.heads, cols = RoundUp(count, kLanes);
  float* memory = workspace.Floats((width + kKvBlockPositions + 2 * (rank + 2)) * cols);
  const auto take = [&](size_t rows) {
    return Tensor{std::exchange(memory, memory + rows * cols), rows, cols, cols};
  };
  const Tensor queries = take(width);
  const Tensor all_scores = take(kKvBlockPositions);
  const Attended all = {take(1).data, take(1).data, take(rank)};
  const Attended block = {take(1).data, take(1).data, take(rank)};

  if (count < cols) std::fill_n(queries.data, width * cols, 0.0f);
  for (size_t q = 0; q < count; ++q) {
    const size_t row = own.first_row + q / own.heads, head = own.first_head + q % own.heads;
    const float* absorbed = args.absorbed.row(row) + head * absorbed_width;
    const float* query_end = args.query.row(row) + (head + 1) * query_width;
    for (size_t i = 0; i < absorbed_width; ++i) queries.row(i)[q] = absorbed[i];
    for (size_t i = absorbed_width; i < width; ++i) queries.row(i)[q] = *(query_end - (width - i));
  }

  const size_t positions = args.first_position + own.first_row + own.rows;
  for (size_t first = 0; first < positions; first += kKvBlockPositions) {
    const Tensor& cache = args.cache[first / kKvBlockPositions];
    const Tensor scores = all_scores.Rows(0, std::min(kKvBlockPositions, positions - first));
    const Attended& result = first == 0 ? all : block;
    OuterProduct({cache.data + (rank - absorbed_width), cache.stride, 1}, queries, scores);
    if (first + scores.rows == positions) HideLaterPositions(scores, own);
    Exponentiate(scores, args.scale, result);
    OuterProduct({cache.data, 1, cache.stride}, scores, result.values);
    if (first > 0) Merge(block, args.scale, all);
  }

  for (size_t q = 0; q < count; ++q) {
    float* out =
        args.out.row(own.first_row + q / own.heads) + (own.first_head + q % own.heads) * rank;
    const float factor = 1 / all.total[q];
    for (size_t i = 0; i < rank; ++i) out[i] = all.values.row(i)[q] * factor;
  }
}
