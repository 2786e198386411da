// Part of kernels.cc: the operations of backend/mixing.h, each for one row of its output.

// Computes `count` channels of each stream, from `first` on.
void MixStreams(const MixStreamsArgs& args, size_t row, size_t first, size_t count) {
  const size_t streams = args.streams_in();
  const float* weight = args.weights.row(row);
  for (size_t to = first; to < args.out.cols; to += args.width) {
    float* out = args.out.row(row) + to;
    if (!args.accumulate) std::fill_n(out, count, 0.0f);
    for (size_t i = 0; i < streams; ++i)
      AddScaled(args.x.row(row) + i * args.width + first, args.factor * *weight++, count, out);
  }
}

float SegmentedDot(const float* a, const float* b, size_t size) {
  constexpr size_t kSegment = DotProductsArgs::kSegment;
  float sum = 0;
  for (size_t i = 0; i < size; i += kSegment)
    sum += Dot(a + i, b + i, std::min(kSegment, size - i));
  return sum;
}

// Divides each of `n` lines by its sum plus `epsilon`. Lines start `apart`, and their cells `step`.
void NormalizeLines(float* matrix, size_t n, size_t apart, size_t step, float epsilon) {
  for (size_t line = 0; line < n; ++line) {
    float* const cells = matrix + line * apart;
    float sum = 0;
    for (size_t i = 0; i < n; ++i) sum += cells[i * step];
    sum += epsilon;
    for (size_t i = 0; i < n; ++i) cells[i * step] /= sum;
  }
}

void StreamWeights(const StreamWeightsArgs& args, size_t row) {
  const size_t n = args.streams;
  float* const z = args.logits.row(row);
  for (size_t i = 0; i < args.logits.cols; ++i)
    z[i] = std::fma(z[i], args.scale.data[i], args.bias.data[i]);
  SigmoidInPlace(z, args.writes() ? 2 * n : n);
  for (size_t i = 0; i < n; ++i) z[i] += args.epsilon;
  if (!args.writes()) return;
  for (size_t i = n; i < 2 * n; ++i) z[i] *= 2;

  float* const matrix = z + 2 * n;
  for (float* line = matrix; line < matrix + n * n; line += n) {
    const Vec highest = Splat(*std::max_element(line, line + n));
    for (size_t i = 0; i < n; i += kLanes)
      Store(Exp(hn::Sub(Load(line + i, n - i), highest)), line + i, n - i);
  }
  NormalizeLines(matrix, n, n, 1, 0);
  for (size_t i = 0; i < n * n; ++i) matrix[i] += args.epsilon;
  for (size_t turn = 0; turn < args.iterations; ++turn) {
    if (turn > 0) NormalizeLines(matrix, n, n, 1, args.epsilon);
    NormalizeLines(matrix, n, 1, n, args.epsilon);
  }
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j < i; ++j) std::swap(matrix[i * n + j], matrix[j * n + i]);
  }
}

void Pool(const PoolArgs& args, size_t group) {
  const size_t first = args.FirstRow(group), end = args.OwnRow(group) + args.bias.rows;
  for (size_t col = 0; col < args.out.cols; col += kLanes) {
    const size_t left = args.out.cols - col;
    const auto score = [&](size_t row) SLUICE_INLINE_LAMBDA {
      const size_t at = args.FirstCol(group, row) + col;
      return hn::Add(Load(args.in.row(row) + args.bias.cols + at, left),
                     Load(args.bias.row(row % args.bias.rows) + at, left));
    };
    Vec highest = score(first), total = Zeros(), sum = Zeros();
    for (size_t row = first + 1; row < end; ++row) highest = hn::Max(highest, score(row));
    for (size_t row = first; row < end; ++row) {
      const Vec weight = Exp(hn::Sub(score(row), highest));
      total = hn::Add(total, weight);
      sum = hn::MulAdd(weight, Load(args.in.row(row) + args.FirstCol(group, row) + col, left), sum);
    }
    Store(hn::Div(sum, total), args.out.row(group) + col, left);
  }
}
