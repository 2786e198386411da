// The operations on single rows: norms, activations, rotary positions and the mixing of attention
// residuals. Dot products keep the CPU's 16 chains, and so its bits.

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kRowThreads = 512;

__device__ float InverseRms(float squares, size_t size, float epsilon) {
  return 1 / sqrtf(squares / static_cast<float>(size) + epsilon);
}

// A chain's multiply-adds wait for each other, and must not wait for memory too. So the whole block
// fetches the row, and then half a warp sums each dot product. Thread 0 returns x . x, and if
// kProbed, thread kChains returns x . probe.
template <bool kProbed>
__device__ float BlockDot(const float* x, const float* probe, uint32_t size) {
  constexpr uint32_t kEach = 8, kSlab = kEach * kRowThreads, kVectors = kProbed ? 2 : 1;
  __shared__ float slabs[kVectors][kSlab + kChains];
  float fetched[kVectors][kEach];
  const auto fetch = [&](uint32_t first) {
#pragma unroll
    for (uint32_t i = 0; i < kVectors * kEach; ++i) {
      const uint32_t col = first + i % kEach * kRowThreads + threadIdx.x;
      fetched[i / kEach][i % kEach] = col < size ? (i < kEach ? x : probe)[col] : 0;
    }
  };
  const uint32_t vector = threadIdx.x / kChains;
  float chain = 0;
  fetch(0);
  for (uint32_t first = 0; first < size; first += kSlab) {
#pragma unroll
    for (uint32_t i = 0; i < kVectors * kEach; ++i) {
      slabs[i / kEach][i % kEach * kRowThreads + threadIdx.x] = fetched[i / kEach][i % kEach];
    }
    __syncthreads();
    fetch(first + kSlab);
    const uint32_t count = vector < kVectors ? min(kSlab, size - first) : 0;
#pragma unroll 32
    for (uint32_t i = Chain(); i < count; i += kChains)
      chain = fmaf(slabs[0][i], slabs[vector][i], chain);
    __syncthreads();
  }
  return FoldChains(chain);
}

// out = x * factor * gain for one row, computed by the threads that share a threadIdx.y.
__device__ void Scale(const float* x, float factor, const float* gain, uint32_t size, float* out) {
  // `out` may be `x`, so the loads must be told that they need not wait for the stores.
  constexpr uint32_t kAtOnce = 16;
  for (uint32_t first = threadIdx.x; first < size; first += kAtOnce * blockDim.x) {
    float normed[kAtOnce];
#pragma unroll
    for (uint32_t i = 0, col = first; i < kAtOnce; ++i, col += blockDim.x) {
      const uint32_t at = col < size ? col : first;
      normed[i] = x[at] * factor * gain[at];
    }
#pragma unroll
    for (uint32_t i = 0, col = first; i < kAtOnce; ++i, col += blockDim.x) {
      if (col < size) out[col] = normed[i];
    }
  }
}

__global__ void __launch_bounds__(kRowThreads)
    WideNormKernel(Tensor x, Tensor gains, float epsilon, Tensor out) {
  const float* gain = gains.row(blockIdx.x % static_cast<uint32_t>(gains.rows));
  __shared__ float factor;
  for (uint32_t col = 8 * threadIdx.x; col < x.cols; col += 8 * kRowThreads) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(gain + col));
  }
  const float squares = BlockDot<false>(x.row(blockIdx.x), nullptr, x.cols);
  if (threadIdx.x == 0) factor = InverseRms(squares, x.cols, epsilon);
  __syncthreads();
  Scale(x.row(blockIdx.x), factor, gain, x.cols, out.row(blockIdx.x));
}

// For short rows, such as single heads: half a warp norms each row.
__global__ void NarrowNormKernel(Tensor x, Tensor gains, float epsilon, Tensor out) {
  const size_t row = size_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const uint32_t half = 0xffffu << threadIdx.y % 2 * kChains;
  if (row >= x.rows) return;
  const float* gain = gains.row(gains.rows == 1 ? 0 : row % gains.rows);
  const float squares = Dot(x.row(row), x.row(row), x.cols, half);
  Scale(x.row(row), InverseRms(squares, x.cols, epsilon), gain, x.cols, out.row(row));
}

constexpr uint32_t kMaxCandidates = 64;

struct Candidates {
  uint32_t count;
  Tensor all[kMaxCandidates];
  float* scores;  // [rows, count]
};

// Block x is the row, and y the candidate.
__global__ void __launch_bounds__(kRowThreads)
    ScoreKernel(const __grid_constant__ Candidates candidates, const float* probe, float epsilon) {
  const Tensor& candidate = candidates.all[blockIdx.y];
  const float own = BlockDot<true>(candidate.row(blockIdx.x), probe, candidate.cols);
  const float probed = __shfl_sync(kWholeWarp, own, kChains);
  if (threadIdx.x != 0) return;
  candidates.scores[size_t{blockIdx.x} * candidates.count + blockIdx.y] =
      probed * InverseRms(own, candidate.cols, epsilon);
}

// Block x is the row, and y a strip of its columns.
__global__ void MixKernel(const __grid_constant__ Candidates candidates, Tensor out) {
  __shared__ float scores[kMaxCandidates], weights[kMaxCandidates];
  const uint32_t count = candidates.count, own = threadIdx.x;
  if (own < count) scores[own] = candidates.scores[size_t{blockIdx.x} * count + own];
  __syncthreads();
  if (own < count) {
    float highest = scores[0], total = 0;
    for (uint32_t i = 1; i < count; ++i) highest = fmaxf(highest, scores[i]);
    for (uint32_t i = 0; i < count; ++i) total += Exp(scores[i] - highest);
    weights[own] = Exp(scores[own] - highest) / total;
  }
  __syncthreads();
  constexpr uint32_t kEach = kMapCols / kMapThreads;
  const auto col = [&](uint32_t i) { return blockIdx.y * kMapCols + i * kMapThreads + own; };
  float sums[kEach] = {};
#pragma unroll 4
  for (uint32_t c = 0; c < count; ++c) {
    const float* candidate = candidates.all[c].row(blockIdx.x);
#pragma unroll
    for (uint32_t i = 0; i < kEach; ++i) {
      sums[i] = fmaf(col(i) < out.cols ? candidate[col(i)] : 0, weights[c], sums[i]);
    }
  }
#pragma unroll
  for (uint32_t i = 0; i < kEach; ++i) {
    if (col(i) < out.cols) out.row(blockIdx.x)[col(i)] = sums[i];
  }
}

// Returns cap * tanh(x / cap), or `x` if the cap is 0.
__device__ float Capped(float x, float cap) { return cap != 0 ? cap * Tanh(x * (1 / cap)) : x; }

}  // namespace

void RmsNorm(const Queue& queue, Tensor x, Tensor gain, float epsilon, Tensor out) {
  CheckSameShape(x, out);
  SLUICE_CHECK(gain.cols == x.cols);
  if (x.cols > 256)
    return Launch(queue, WideNormKernel, {x.rows, kRowThreads}, x, gain, epsilon, out);
  constexpr uint32_t kRows = 16;
  Launch(queue, NarrowNormKernel, {DivideUp(x.rows, kRows), {kChains, kRows}}, x, gain, epsilon,
         out);
}

void MixResiduals(const Queue& queue, std::span<const Tensor> candidates, Tensor probe,
                  float epsilon, Tensor out) {
  SLUICE_CHECK(!candidates.empty() && probe.cols == out.cols);
  if (candidates.size() > kMaxCandidates) RefuseSize("sets of residuals");
  Candidates listed = {.count = static_cast<uint32_t>(candidates.size())};
  for (const Tensor& candidate : candidates) CheckSameShape(candidate, out);
  std::ranges::copy(candidates, listed.all);
  listed.scores = Arena(queue).Take<float>(out.rows * listed.count);
  Launch(queue, ScoreKernel, {dim3(out.rows, listed.count), kRowThreads}, listed, probe.data,
         epsilon);
  Launch(queue, MixKernel, {dim3(out.rows, DivideUp(out.cols, kMapCols)), kMapThreads}, listed,
         out);
}

void Add(const Queue& queue, Tensor x, Tensor sum, float weight) {
  CheckSameShape(x, sum);
  Map(queue, x, [=] __device__(size_t row, size_t col) {
    sum.row(row)[col] = fmaf(x.row(row)[col], weight, sum.row(row)[col]);
  });
}

void Sigmoid(const Queue& queue, Tensor x) {
  Map(queue, x,
      [=] __device__(size_t row, size_t col) { x.row(row)[col] = Logistic(x.row(row)[col]); });
}

void SigmoidGate(const Queue& queue, Tensor gate, Tensor x) {
  CheckSameShape(gate, x);
  Map(queue, x,
      [=] __device__(size_t row, size_t col) { x.row(row)[col] *= Logistic(gate.row(row)[col]); });
}

void SqrtSoftplus(const Queue& queue, Tensor x) {
  Map(queue, x, [=] __device__(size_t row, size_t col) {
    x.row(row)[col] = sqrtf(Softplus(x.row(row)[col]));
  });
}

void Gelu(const Queue& queue, Tensor x, GeluForm form) {
  Map(queue, x, [=] __device__(size_t row, size_t col) {
    const float u = x.row(row)[col];
    x.row(row)[col] = u * (form == GeluForm::kErf ? NormalBelow(u) : RoughlyNormalBelow(u));
  });
}

void Glu(const Queue& queue, Tensor gate, Tensor up, const GluLimits& limits) {
  CheckSameShape(gate, up);
  const float gate_cap = limits.gate.value_or(0), up_cap = limits.up.value_or(0);
  const float clamp = limits.clamp.value_or(INFINITY);
  Map(queue, gate, [=] __device__(size_t row, size_t col) {
    const float g = AtMost(gate.row(row)[col], clamp);
    const float u = -AtMost(-AtMost(up.row(row)[col], clamp), clamp);
    gate.row(row)[col] = Capped(g, gate_cap) * Logistic(g) * Capped(u, up_cap);
  });
}

void Rope(const Queue& queue, Tensor x, size_t heads, Tensor cos_sin, RopeForm form) {
  const size_t width = x.cols / heads, pairs = cos_sin.cols / 2;
  SLUICE_CHECK(cos_sin.rows == x.rows && cos_sin.cols + form.trailing <= width);
  Map(queue, x.Cols(0, heads * pairs), [=] __device__(size_t row, size_t pair) {
    const size_t end = (pair / pairs + 1) * width - form.trailing;
    RotatePair(x.row(row) + end - cos_sin.cols, cos_sin.row(row), pair % pairs, pairs,
               form.pairing);
  });
}

}  // namespace sluice::cuda
