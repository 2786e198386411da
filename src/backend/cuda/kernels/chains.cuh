// Matmuls in float32, which keep the CPU's 16 chains for each output and so give its bits. They
// serve decode, and prefill under strict arithmetic. Each function takes at most Batch::kMaxJobs.
#pragma once

#include "backend/cuda/kernels/panel.cuh"

namespace sluice::cuda {

// One matmul, as a kernel gets it. `Weights` is a Matrix or a Panel.
template <typename Weights>
struct ChainJob {
  Weights weights;
  const float* in;
  float* out;
  uint32_t inputs, in_stride, out_stride;
};

template <typename Weights>
ChainJob<Weights> ChainJobOf(const Weights& weights, const MatMulArgs& matmul) {
  return {weights,
          matmul.in.data,
          matmul.out.data,
          static_cast<uint32_t>(matmul.in.rows),
          static_cast<uint32_t>(matmul.in.stride),
          static_cast<uint32_t>(matmul.out.stride)};
}

// Whether the shape and alignment of `matmul` let its weights go from memory into registers. If
// not, they are first widened into a BF16 panel.
bool CanMultiplyDirectly(const MatMulArgs& matmul);
// All of `matmuls` must have one weight format, and pass CanMultiplyDirectly.
void MultiplyDirectly(const Queue& queue, std::span<const MatMulArgs> matmuls);
// MultiplyDirectly calls this for the format kPacked.
void MultiplyPacked(const Queue& queue, std::span<const MatMulArgs> matmuls);

void MultiplyFromPanels(const Queue& queue, std::span<const PanelMatMul> matmuls,
                        Orientation orientation);

}  // namespace sluice::cuda
