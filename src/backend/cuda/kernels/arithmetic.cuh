// Dot products and elementary functions in the order of docs/internals/architecture.md, which gives
// the CPU's bits. The compiler fuses nothing by itself, and divisions and square roots are
// correctly rounded.
#pragma once

#include <cstdint>

namespace sluice::cuda {

// A dot product is 16 partial sums (chains), as on the CPU. Half a warp holds them, a thread each.
inline constexpr uint32_t kChains = 16;

__device__ inline uint32_t Chain() { return threadIdx.x % kChains; }
__device__ inline uint32_t HalfWarpMask() { return 0xffffu << (threadIdx.x & kChains); }

// Adds neighbours, then neighbouring pairs, and so on. Every thread of the half warp gets the sum.
__device__ inline float FoldChains(float chain, uint32_t mask = HalfWarpMask()) {
#pragma unroll
  for (uint32_t gap = 1; gap < kChains; gap *= 2) chain += __shfl_xor_sync(mask, chain, gap);
  return chain;
}

__device__ inline float Dot(const float* a, const float* b, uint32_t size,
                            uint32_t mask = HalfWarpMask()) {
  float chain = 0;
#pragma unroll 8
  for (uint32_t i = Chain(); i < size; i += kChains) chain = fmaf(a[i], b[i], chain);
  return FoldChains(chain, mask);
}

// The rest follows backend/cpu/kernels/functions.h step by step; the reasons are there.

inline constexpr float kExpLimit = 80;

struct Exponential {
  float scale, excess;
};

__device__ inline Exponential SplitExp(float x) {
  const float n = rintf(x * 1.44269504f);
  const float r = fmaf(n, 2.12194440e-4f, fmaf(n, -0.693359375f, x));
  constexpr float kFactors[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f};
  float series = 1.0f / 5040;
#pragma unroll
  for (const float factor : kFactors) series = fmaf(series, r, factor);
  return {__int_as_float((__float2int_rz(n) + 127) << 23), fmaf(series, r * r, r)};
}

__device__ inline float AtMost(float x, float limit) { return x > limit ? limit : x; }

__device__ inline float Exp(float x) {
  const Exponential e = SplitExp(AtMost(x, kExpLimit));
  return x < -kExpLimit ? 0 : fmaf(e.scale, e.excess, e.scale);
}

__device__ inline float Logistic(float x) { return 1 / (1 + Exp(-x)); }

__device__ inline float Tanh(float x) {
  const Exponential e = SplitExp(AtMost(fabsf(x) * 2, 20));
  const float less_one = fmaf(e.scale, e.excess, e.scale - 1);
  return copysignf(less_one / (less_one + 2), x);
}

__device__ inline float Softplus(float x) {
  const float t = Exp(-fabsf(x));
  const float s = t / (2 + t);
  const float square = s * s;
  constexpr float kFactors[] = {2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
  float series = 2.0f / 15;
#pragma unroll
  for (const float factor : kFactors) series = fmaf(series, square, factor);
  return fmaf(series, s, fmaxf(x, 0));
}

__device__ inline float NormalBelow(float x) {
  const float z = fabsf(x) * 0.707106781f;
  const float t = 1 / fmaf(z, 0.3275911f, 1);
  constexpr float kFactors[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  float series = 1.061405429f;
  for (const float factor : kFactors) series = fmaf(series, t, factor);
  const float tail = series * t * 0.5f * Exp(-(z * z));
  return x < 0 ? tail : 1 - tail;
}

__device__ inline float RoughlyNormalBelow(float x) {
  return Logistic(x * fmaf(x * x, 0.0713548163f, 1.59576912f));
}

}  // namespace sluice::cuda
