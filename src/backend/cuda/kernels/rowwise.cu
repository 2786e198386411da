// Norms, gates and the residual mixer.

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kRowThreads = 512;

__device__ float InverseRms(float squares, size_t size, float epsilon) {
  return 1 / sqrtf(squares / static_cast<float>(size) + epsilon);
}

// A block has blockDim.y rows.
__global__ void __launch_bounds__(kRowThreads)
    RmsNormKernel(Tensor x, const float* gain, float epsilon, Tensor out) {
  __shared__ float factors[kRowThreads / kWarpThreads];
  const size_t row = size_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row < x.rows && threadIdx.x < kChains) {
    const float squares = Dot(x.row(row), x.row(row), x.cols);
    if (threadIdx.x == 0) factors[threadIdx.y] = InverseRms(squares, x.cols, epsilon);
  }
  __syncthreads();
  if (row >= x.rows) return;
  // `out` may be `x`, so the loads must be told that they need not wait for the stores.
  constexpr uint32_t kAtOnce = 8;
  for (uint32_t first = threadIdx.x; first < x.cols; first += kAtOnce * blockDim.x) {
    float normed[kAtOnce];
#pragma unroll
    for (uint32_t i = 0, col = first; i < kAtOnce; ++i, col += blockDim.x) {
      if (col < x.cols) normed[i] = x.row(row)[col] * factors[threadIdx.y] * gain[col];
    }
#pragma unroll
    for (uint32_t i = 0, col = first; i < kAtOnce; ++i, col += blockDim.x) {
      if (col < x.cols) out.row(row)[col] = normed[i];
    }
  }
}

constexpr uint32_t kMostCandidates = 64;

struct Candidates {
  uint32_t count;
  Tensor all[kMostCandidates];
};

// A block has one row, and half a warp for each dot product.
__global__ void __launch_bounds__(kRowThreads)
    MixKernel(const __grid_constant__ Candidates candidates, const float* probe, float epsilon,
              Tensor out) {
  __shared__ float dots[2][kMostCandidates], scores[kMostCandidates], weights[kMostCandidates];
  const uint32_t count = candidates.count;
  for (uint32_t i = threadIdx.x / kChains; i < 2 * count; i += kRowThreads / kChains) {
    const float* candidate = candidates.all[i / 2].row(blockIdx.x);
    const float dot = Dot(candidate, i % 2 == 0 ? probe : candidate, out.cols);
    if (Chain() == 0) dots[i % 2][i / 2] = dot;
  }
  __syncthreads();
  const uint32_t own = threadIdx.x;
  if (own < count) scores[own] = dots[0][own] * InverseRms(dots[1][own], out.cols, epsilon);
  __syncthreads();
  if (own < count) {
    float highest = scores[0], total = 0;
    for (uint32_t i = 1; i < count; ++i) highest = fmaxf(highest, scores[i]);
    for (uint32_t i = 0; i < count; ++i) total += Exp(scores[i] - highest);
    weights[own] = Exp(scores[own] - highest) / total;
  }
  __syncthreads();
  constexpr uint32_t kAtOnce = 16;
  for (uint32_t first = threadIdx.x; first < out.cols; first += kAtOnce * kRowThreads) {
    float sums[kAtOnce] = {};
    for (uint32_t c = 0; c < count; ++c) {
      const float* candidate = candidates.all[c].row(blockIdx.x);
#pragma unroll
      for (uint32_t i = 0, col = first; i < kAtOnce; ++i, col += kRowThreads) {
        sums[i] = fmaf(col < out.cols ? candidate[col] : 0, weights[c], sums[i]);
      }
    }
#pragma unroll
    for (uint32_t i = 0, col = first; i < kAtOnce; ++i, col += kRowThreads) {
      if (col < out.cols) out.row(blockIdx.x)[col] = sums[i];
    }
  }
}

// A cap of 0 is none.
__device__ float Capped(float x, float cap) { return cap != 0 ? cap * Tanh(x * (1 / cap)) : x; }

}  // namespace

void RmsNorm(const Queue& queue, Tensor x, Tensor gain, float epsilon, Tensor out) {
  CheckSameShape(x, out);
  SLUICE_CHECK(gain.cols == x.cols);
  const uint32_t across = x.cols > 512 ? kRowThreads : kWarpThreads, down = kRowThreads / across;
  Launch(queue, RmsNormKernel, {DivideUp(x.rows, down), {across, down}}, x, gain.data, epsilon,
         out);
}

void MixResiduals(const Queue& queue, std::span<const Tensor> candidates, Tensor probe,
                  float epsilon, Tensor out) {
  SLUICE_CHECK(!candidates.empty() && probe.cols == out.cols);
  if (candidates.size() > kMostCandidates) RefuseSize("sets of residuals");
  Candidates listed = {.count = static_cast<uint32_t>(candidates.size())};
  for (const Tensor& candidate : candidates) CheckSameShape(candidate, out);
  std::ranges::copy(candidates, listed.all);
  Launch(queue, MixKernel, {out.rows, kRowThreads}, listed, probe.data, epsilon, out);
}

void Add(const Queue& queue, Tensor x, Tensor sum) {
  CheckSameShape(x, sum);
  Map(queue, x, [=] __device__(size_t row, size_t col) { sum.row(row)[col] += x.row(row)[col]; });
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

void Situ(const Queue& queue, Tensor gate, Tensor up, const SituCaps& caps) {
  CheckSameShape(gate, up);
  const float gate_cap = caps.gate.value_or(0), up_cap = caps.up.value_or(0);
  Map(queue, gate, [=] __device__(size_t row, size_t col) {
    const float g = gate.row(row)[col];
    gate.row(row)[col] = Capped(g, gate_cap) * Logistic(g) * Capped(up.row(row)[col], up_cap);
  });
}

}  // namespace sluice::cuda
