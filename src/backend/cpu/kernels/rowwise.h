// Part of kernels.cc: the operations on one row of `size` floats, which are norms, activations and
// the mixing of attention residuals. Their dot products go through Dot, whose order is fixed.

float InverseRms(const float* x, size_t size, float epsilon) {
  return 1 / std::sqrt(Dot(x, x, size) / static_cast<float>(size) + epsilon);
}

void RmsNorm(const float* x, const float* gain, size_t size, float epsilon, float* out) {
  const Vec factor = Splat(InverseRms(x, size, epsilon));
  for (size_t i = 0; i < size; i += kLanes) {
    const Vec normed = hn::Mul(Load(x + i, size - i), factor);
    Store(hn::Mul(normed, Load(gain + i, size - i)), out + i, size - i);
  }
}

void AddScaled(const float* x, float weight, size_t size, float* sum) {
  for (size_t i = 0; i < size; i += kLanes) {
    const Vec total = hn::MulAdd(Load(x + i, size - i), Splat(weight), Load(sum + i, size - i));
    Store(total, sum + i, size - i);
  }
}

void MixRow(std::span<const Tensor> candidates, size_t row, const float* probe, float epsilon,
            float* out, Workspace& workspace) {
  const size_t count = candidates.size();
  const size_t size = candidates.front().cols;
  float* scores = workspace.Floats(count);
  for (size_t i = 0; i < count; ++i) {
    const float* candidate = candidates[i].row(row);
    scores[i] = Dot(candidate, probe, size) * InverseRms(candidate, size, epsilon);
  }
  const float highest = *std::max_element(scores, scores + count);
  float total = 0;
  for (size_t i = 0; i < count; ++i) {
    scores[i] = hn::GetLane(Exp(Splat(scores[i] - highest)));
    total += scores[i];
  }
  std::fill_n(out, size, 0.0f);
  for (size_t i = 0; i < count; ++i)
    AddScaled(candidates[i].row(row), scores[i] / total, size, out);
}

void SigmoidInPlace(float* x, size_t size) {
  for (size_t i = 0; i < size; i += kLanes) Store(Sigmoid(Load(x + i, size - i)), x + i, size - i);
}

void SigmoidGate(const float* gate, size_t size, float* x) {
  for (size_t i = 0; i < size; i += kLanes) {
    Store(hn::Mul(Load(x + i, size - i), Sigmoid(Load(gate + i, size - i))), x + i, size - i);
  }
}

void SqrtSoftplus(float* x, size_t size) {
  for (size_t i = 0; i < size; i += kLanes)
    Store(hn::Sqrt(Softplus(Load(x + i, size - i))), x + i, size - i);
}

void Gelu(float* x, size_t size, GeluForm form) {
  for (size_t i = 0; i < size; i += kLanes) {
    const Vec u = Load(x + i, size - i);
    Store(hn::Mul(u, form == GeluForm::kErf ? NormalBelow(u) : RoughlyNormalBelow(u)), x + i,
          size - i);
  }
}

// Returns cap * tanh(x / cap), or `x` if there is no cap.
HWY_INLINE Vec Capped(Vec x, std::optional<float> cap) {
  return cap ? hn::Mul(Splat(*cap), Tanh(hn::Mul(x, Splat(1 / *cap)))) : x;
}

void Glu(float* gate, const float* up, size_t size, const GluLimits& shared_limits) {
  const GluLimits limits = shared_limits;  // A copy, which the stores below cannot alias.
  for (size_t i = 0; i < size; i += kLanes) {
    Vec g = Load(gate + i, size - i), u = Load(up + i, size - i);
    if (limits.clamp) {
      g = AtMost(g, *limits.clamp);
      u = hn::Neg(AtMost(hn::Neg(AtMost(u, *limits.clamp)), *limits.clamp));
    }
    const Vec gated = hn::Mul(Capped(g, limits.gate), Sigmoid(g));
    Store(hn::Mul(gated, Capped(u, limits.up)), gate + i, size - i);
  }
}
