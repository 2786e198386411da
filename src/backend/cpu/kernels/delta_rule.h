// Part of kernels.cc: the short convolution and the recurrence of Kimi Delta Attention. Both take
// the positions one after another, for prefill as for decode, so that the two give the same bits.

void ShortConvolution(Tensor x, Tensor taps, Tensor history) {
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t col = 0; col < x.cols; col += kLanes) {
      const size_t left = x.cols - col;
      Vec sum = Zeros();
      for (size_t tap = 0; tap < taps.rows; ++tap) {
        const Vec input = Load((tap < history.rows ? history.row(tap) : x.row(row)) + col, left);
        sum = hn::MulAdd(Load(taps.row(tap) + col, left), input, sum);
        if (tap > 0) Store(input, history.row(tap - 1) + col, left);
      }
      Store(hn::Mul(sum, Sigmoid(sum)), x.row(row) + col, left);
    }
  }
}

// The state's value channels do not interact, so a strip of them stays in L1 over many positions.
constexpr size_t kStripVectors = 4;
constexpr size_t kStripCols = kStripVectors * kLanes;
constexpr size_t kPositionsAtOnce = 32;

// One head's inputs at one position, each padded to whole strips.
struct DeltaInputs {
  static constexpr size_t kVectors = 4;

  DeltaInputs(float* memory, size_t padded)
      : q(memory), k(q + padded), v(k + padded), decay(v + padded) {}

  float *q, *k, *v, *decay;
};

void ScaleToUnitLength(const float* x, size_t size, float extra_factor, float* out) {
  const Vec factor = Splat(extra_factor / std::sqrt(Dot(x, x, size) + 1e-6f));
  for (size_t i = 0; i < size; i += kLanes) Store(hn::Mul(Load(x + i, size - i), factor), out + i);
}

// Normalizes the q and k of one head in one row, and computes each key channel's decay.
void PrepareDeltaInputs(const DeltaRuleArgs& args, size_t row, size_t head, DeltaInputs to) {
  const size_t size = args.state.cols;
  const size_t first = head * size;
  ScaleToUnitLength(args.q.row(row) + first, size, 1 / std::sqrt(static_cast<float>(size)), to.q);
  ScaleToUnitLength(args.k.row(row) + first, size, 1, to.k);
  std::fill(std::copy_n(args.v.row(row) + first, size, to.v), to.decay, 0.0f);

  const Vec rate = Exp(Splat(args.log_rate.data[head]));
  for (size_t i = 0; i < size; i += kLanes) {
    const Vec z = hn::Add(Load(args.decay.row(row) + first + i, size - i),
                          Load(args.decay_bias.data + first + i, size - i));
    const Vec log_decay = args.lowest_decay
                              ? hn::Mul(Splat(*args.lowest_decay), Sigmoid(hn::Mul(rate, z)))
                              : hn::Mul(hn::Neg(rate), Softplus(z));
    Store(Exp(log_decay), to.decay + i);
  }
}

// Advances a strip of the state S by one position. The strip is [size key channels, kStripCols],
// and starts at value channel `col`. Each sum runs over the key channels in ascending order:
// S = decay * S; S += k * (beta * (v - k . S)); out = q . S.
HWY_INLINE void AdvanceStrip(const DeltaInputs& in, float beta, size_t size, size_t col,
                             float* HWY_RESTRICT strip, float* out) {
  Vec correction[kStripVectors];
  Vec output[kStripVectors];
  SLUICE_UNROLL for (size_t v = 0; v < kStripVectors; ++v) correction[v] = output[v] = Zeros();
  for (size_t i = 0; i < size; ++i) {
    SLUICE_UNROLL for (size_t v = 0; v < kStripVectors; ++v) {
      const Vec decayed = hn::Mul(Load(strip + i * kStripCols + v * kLanes), Splat(in.decay[i]));
      correction[v] = hn::MulAdd(decayed, Splat(in.k[i]), correction[v]);
    }
  }
  SLUICE_UNROLL for (size_t v = 0; v < kStripVectors; ++v) {
    correction[v] = hn::Mul(Splat(beta), hn::Sub(Load(in.v + col + v * kLanes), correction[v]));
  }
  for (size_t i = 0; i < size; ++i) {
    const Vec decay = Splat(in.decay[i]), k = Splat(in.k[i]), q = Splat(in.q[i]);
    SLUICE_UNROLL for (size_t v = 0; v < kStripVectors; ++v) {
      float* cell = strip + i * kStripCols + v * kLanes;
      const Vec updated = hn::MulAdd(k, correction[v], hn::Mul(Load(cell), decay));
      Store(updated, cell);
      output[v] = hn::MulAdd(updated, q, output[v]);
    }
  }
  SLUICE_UNROLL for (size_t v = 0; v < kStripVectors; ++v) {
    const size_t at = col + v * kLanes;
    if (at < size) Store(output[v], out + at, size - at);
  }
}

// Takes one head through all rows, on a copy of its state that is laid out strip after strip.
void DeltaRuleHead(const DeltaRuleArgs& args, size_t head, Workspace& workspace) {
  const size_t size = args.state.cols;
  const size_t padded = RoundUp(size, kStripCols);
  const size_t position_floats = DeltaInputs::kVectors * padded;
  float* strips = workspace.Floats(size * padded + kPositionsAtOnce * position_floats);
  float* inputs = strips + size * padded;
  const Tensor state = args.state.Rows(head * size, size);
  const auto cell = [&](size_t key, size_t col) {
    return strips + RoundDown(col, kStripCols) * size + key * kStripCols + col % kStripCols;
  };

  for (size_t key = 0; key < size; ++key) {
    for (size_t col = 0; col < padded; col += kLanes) {
      Store(col < size ? Load(state.row(key) + col, size - col) : Zeros(), cell(key, col));
    }
  }
  for (size_t first = 0; first < args.out.rows; first += kPositionsAtOnce) {
    const size_t count = std::min(kPositionsAtOnce, args.out.rows - first);
    float betas[kPositionsAtOnce];
    for (size_t i = 0; i < count; ++i) {
      PrepareDeltaInputs(args, first + i, head, {inputs + i * position_floats, padded});
      betas[i] = args.beta.row(first + i)[head];
    }
    SigmoidInPlace(betas, count);
    for (size_t col = 0; col < size; col += kStripCols) {
      for (size_t i = 0; i < count; ++i) {
        AdvanceStrip({inputs + i * position_floats, padded}, betas[i], size, col, cell(0, col),
                     args.out.row(first + i) + head * size);
      }
    }
  }
  for (size_t key = 0; key < size; ++key) {
    for (size_t col = 0; col < size; col += kLanes) {
      Store(Load(cell(key, col)), state.row(key) + col, size - col);
    }
  }
}
