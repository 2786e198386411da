// Attention with no mask, on tensor cores. An image has up to 65,536 patches, so the scores never
// leave the registers: a warp takes 16 queries past all positions, with a running softmax.

#include <cuda_bf16.h>

#include "backend/cuda/kernels/fragments.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {
namespace unmasked {
namespace {

constexpr uint32_t kThreads = 256, kQueries = 16 * kThreads / kWarpThreads;
// The positions between two updates of the softmax. Changing this changes the bits.
constexpr uint32_t kStep = 64;

// A position in shared memory has a value, a key, and a gap that spreads eight rows over all banks.
constexpr uint32_t RowBytes(uint32_t width) { return 2 * (2 * width + 8); }

__device__ uint32_t Pair(float first, float second) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
  return reinterpret_cast<const uint32_t&>(pair);
}

// A thread's part of a step's values and keys, on their way to shared memory.
template <uint32_t kWidth>
struct Fetch {
  static constexpr uint32_t kAcross = 2 * kWidth / 4, kCount = kStep * kAcross / kThreads;

  __device__ static uint32_t Row(uint32_t i) { return (i * kThreads + threadIdx.x) / kAcross; }

  __device__ void Start(const FullAttentionArgs& args, uint32_t first) {
    const uint32_t col = blockIdx.y * 2 * kWidth + threadIdx.x % kAcross * 4;
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i) {
      const auto* from = reinterpret_cast<const float4*>(args.cache.row(first + Row(i)) + col);
      floats[i] = first + Row(i) < args.positions ? __ldg(from) : float4{};
    }
  }

  __device__ void Store(std::byte* stage) const {
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i) {
      reinterpret_cast<uint2*>(stage + Row(i) * RowBytes(kWidth))[threadIdx.x % kAcross] = {
          Pair(floats[i].x, floats[i].y), Pair(floats[i].z, floats[i].w)};
    }
  }

  float4 floats[kCount];
};

// The 16 queries of one warp, with their running softmax. A thread has columns 2 (lane % 4) and the
// next of every eight, in rows lane / 4 and 8 further.
template <uint32_t kWidth>
class WarpQueries {
 public:
  __device__ explicit WarpQueries(const FullAttentionArgs& args) : args_(args) {
#pragma unroll
    for (uint32_t i = 0; i < kWidth / 4; ++i) {
      const size_t row = min(size_t{Row(i % 2)}, args.query.rows - 1);
      const float* pair = args.query.row(row) + Col(i / 2);
      queries_[i / 4][i % 4] = Pair(pair[0], pair[1]);
    }
  }

  // Only the first `count` of the stage's positions exist.
  __device__ void Attend(uint32_t stage, uint32_t count) {
    float scores[kStep / 8][4] = {};
    Score(stage, scores);
    if (count < kStep) {
#pragma unroll
      for (uint32_t i = 0; i < kStep / 2; ++i) {
        if (i / 4 * 8 + lane() % 4 * 2 + i % 2 >= count) scores[i / 4][i % 4] = -INFINITY;
      }
    }
#pragma unroll
    for (uint32_t half = 0; half < 2; ++half) Weigh(half, scores);
    AddValues(stage, scores);
  }

  __device__ void Finish() {
#pragma unroll
    for (uint32_t half = 0; half < 2; ++half) {
      float total = totals_[half];
      for (uint32_t gap = 1; gap < 4; gap *= 2) total += __shfl_xor_sync(kWholeWarp, total, gap);
      if (Row(half) >= args_.out.rows) continue;
#pragma unroll
      for (uint32_t i = 0; i < kWidth / 4; ++i)
        args_.out.row(Row(half))[Col(i / 2) + i % 2] = sums_[i / 2][2 * half + i % 2] / total;
    }
  }

 private:
  using Scores = float[kStep / 8][4];

  __device__ static uint32_t lane() { return threadIdx.x % kWarpThreads; }
  __device__ static uint32_t Row(uint32_t half) {
    return blockIdx.x * kQueries + threadIdx.x / kWarpThreads * 16 + 8 * half + lane() / 4;
  }
  __device__ static uint32_t Col(uint32_t eighth) {
    return blockIdx.y * kWidth + 8 * eighth + lane() % 4 * 2;
  }

  __device__ void Score(uint32_t stage, Scores& scores) const {
    const uint32_t own =
        stage + (lane() / 16 * 8 + lane() % 8) * RowBytes(kWidth) + 2 * (kWidth + (lane() & 8));
#pragma unroll
    for (uint32_t k = 0; k < kWidth / 16; ++k) {
#pragma unroll
      for (uint32_t n = 0; n < kStep / 16; ++n) {
        uint32_t keys[4];
        LoadFragments(own + 16 * n * RowBytes(kWidth) + 32 * k, keys);
        MultiplyAdd(queries_[k], keys, scores[2 * n]);
        MultiplyAdd(queries_[k], keys + 2, scores[2 * n + 1]);
      }
    }
  }

  // Turns one row's scores into weights, and scales what it has summed to match.
  __device__ void Weigh(uint32_t half, Scores& scores) {
    const float scale = args_.scale * 1.44269504f;  // log2(e), since exp2f is used.
    float highest = highest_[half];
#pragma unroll
    for (uint32_t i = 0; i < kStep / 4; ++i)
      highest = fmaxf(highest, scores[i / 2][2 * half + i % 2]);
    for (uint32_t gap = 1; gap < 4; gap *= 2)
      highest = fmaxf(highest, __shfl_xor_sync(kWholeWarp, highest, gap));
    const float keep = exp2f((highest_[half] - highest) * scale), shift = -highest * scale;
    highest_[half] = highest;
    totals_[half] *= keep;
#pragma unroll
    for (uint32_t i = 0; i < kWidth / 4; ++i) sums_[i / 2][2 * half + i % 2] *= keep;
#pragma unroll
    for (uint32_t i = 0; i < kStep / 4; ++i) {
      float& score = scores[i / 2][2 * half + i % 2];
      totals_[half] += score = exp2f(fmaf(score, scale, shift));
    }
  }

  __device__ void AddValues(uint32_t stage, const Scores& weights) {
    const uint32_t own = stage + lane() % 16 * RowBytes(kWidth) + lane() / 16 * 16;
#pragma unroll
    for (uint32_t k = 0; k < kStep / 16; ++k) {
      const float *left = weights[2 * k], *right = weights[2 * k + 1];
      const uint32_t rounded[4] = {Pair(left[0], left[1]), Pair(left[2], left[3]),
                                   Pair(right[0], right[1]), Pair(right[2], right[3])};
#pragma unroll
      for (uint32_t n = 0; n < kWidth / 16; ++n) {
        uint32_t values[4];
        LoadTransposedFragments(own + 16 * k * RowBytes(kWidth) + 32 * n, values);
        MultiplyAdd(rounded, values, sums_[2 * n]);
        MultiplyAdd(rounded, values + 2, sums_[2 * n + 1]);
      }
    }
  }

  const FullAttentionArgs& args_;
  uint32_t queries_[kWidth / 16][4];
  float sums_[kWidth / 8][4] = {};
  float highest_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};  // The softmax totals of this thread's columns.
};

// Block x is the queries, and y the head. One stage is filled while the other is used.
template <uint32_t kWidth>
__global__ void __launch_bounds__(kThreads)
    AttendToAllKernel(const __grid_constant__ FullAttentionArgs args) {
  extern __shared__ uint4 stages[];
  WarpQueries<kWidth> queries(args);
  Fetch<kWidth> fetch;
  fetch.Start(args, 0);
  for (uint32_t first = 0; first < args.positions; first += kStep) {
    std::byte* stage =
        reinterpret_cast<std::byte*>(stages) + first % (2 * kStep) * RowBytes(kWidth);
    fetch.Store(stage);
    __syncthreads();
    fetch.Start(args, first + kStep);
    queries.Attend(SharedAddress(stage), args.positions - first);
  }
  queries.Finish();
}

}  // namespace
}  // namespace unmasked

bool TryFullAttention(const Queue& queue, const FullAttentionArgs& args) {
  using unmasked::AttendToAllKernel;
  const size_t width = args.query.cols / args.heads;
  // There are kernels for the head widths of K3's tower and of its tiny test checkpoint.
  const auto kernel = width == 128  ? AttendToAllKernel<128>
                      : width == 32 ? AttendToAllKernel<32>
                                    : nullptr;
  if (kernel == nullptr || args.precision != Precision::kBf16 ||
      !Aligned(args.cache, sizeof(float4)))
    return false;
  const dim3 blocks(DivideUp(args.query.rows, unmasked::kQueries), args.heads);
  Launch(queue, kernel,
         {blocks, unmasked::kThreads, 2 * unmasked::kStep * unmasked::RowBytes(width)}, args);
  return true;
}

}  // namespace sluice::cuda
