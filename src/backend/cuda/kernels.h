// The entry points of the CUDA kernels in kernels/. Each function queues the kernels for the
// operation that Backend or Device has by that name, and returns without waiting for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <cuda_runtime_api.h>

#include "backend/offload/device.h"

namespace sluice::cuda {

struct Queue {
  cudaStream_t stream = nullptr;
  // Temporary memory that any operation may overwrite. Its size decides how work is cut up, and
  // never changes a result.
  std::span<std::byte> workspace;
  bool warpgroups = false;  // Whether to use Hopper's wgmma in place of the mma of every card.
};

// Fails if the driver can run none of the compiled forms on this card.
cudaError_t TryKernels();

void Copy(const Queue& queue, std::span<const TensorCopy> copies);
// The bytes travel with the launches, so the host need not wait. They must be whole words.
void UploadFew(const Queue& queue, std::span<const std::byte> from, void* to);
void Zero(const Queue& queue, Tensor x);
void GatherRows(const Queue& queue, Tensor from, std::span<const uint32_t> rows, Tensor to);
void GatherColumns(const Queue& queue, Tensor from, Tensor columns, Tensor to);
void ScatterAddRows(const Queue& queue, Tensor from, std::span<const uint32_t> rows,
                    std::span<const float> weights, Tensor sum);

// The weights are in the GPU's memory.
void MatMul(const Queue& queue, std::span<const MatMulArgs> matmuls, Orientation orientation);

void RmsNorm(const Queue& queue, Tensor x, Tensor gain, float epsilon, Tensor out);
void MixResiduals(const Queue& queue, std::span<const Tensor> candidates, Tensor probe,
                  float epsilon, Tensor out);
void Add(const Queue& queue, Tensor x, Tensor sum, float weight);
void Sigmoid(const Queue& queue, Tensor x);
void SigmoidGate(const Queue& queue, Tensor gate, Tensor x);
void SqrtSoftplus(const Queue& queue, Tensor x);
void Gelu(const Queue& queue, Tensor x, GeluForm form);
void Glu(const Queue& queue, Tensor gate, Tensor up, const GluLimits& limits);
void Rope(const Queue& queue, Tensor x, size_t heads, Tensor cos_sin, RopeForm form);

void MixStreams(const Queue& queue, const MixStreamsArgs& args);
void DotProducts(const Queue& queue, const DotProductsArgs& args);
void StreamWeights(const Queue& queue, const StreamWeightsArgs& args);
void Pool(const Queue& queue, const PoolArgs& args);

void ShortConvolution(const Queue& queue, Tensor x, Tensor taps, Tensor history);
void DeltaRule(const Queue& queue, const DeltaRuleArgs& args);
void Attention(const Queue& queue, const AttentionArgs& args);
void ChooseKeys(const Queue& queue, const IndexerArgs& args);
// Returns false, with nothing queued, if there is no kernel for that precision and head width.
bool TryFullAttention(const Queue& queue, const FullAttentionArgs& args);

}  // namespace sluice::cuda
