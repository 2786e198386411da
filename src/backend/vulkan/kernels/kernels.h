// Turns the operations of Backend into jobs for the shaders. Each function queues the operation
// that has its name, and returns without waiting. A small operation on the result of the one just
// before is fused with it, which saves a barrier and changes no bit. Not thread-safe.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/offload/device.h"
#include "backend/vulkan/kernels/operation_builder.h"

namespace sluice::vulkan {

class Kernels {
 public:
  // Upload takes so many floats at most, since they travel with the job.
  static constexpr size_t kMaxUploadFloats = 16384;

  // The size of the workspace decides how work is cut up, and never changes a result.
  Kernels(const Allocator& allocator, WorkQueue& queue, const MatMulSpeed& speed,
          std::shared_ptr<std::byte> workspace, size_t workspace_bytes)
      : allocator_(allocator),
        queue_(queue),
        speed_(speed),
        workspace_(std::move(workspace)),
        workspace_bytes_(workspace_bytes) {}

  size_t workspace_bytes() const { return workspace_bytes_; }
  // Returns a part of the workspace, which is used as a ring. It stays intact until it and all
  // later temporaries add up to more than max_temporary_bytes().
  Tensor Temporary(size_t rows, size_t cols);
  size_t max_temporary_bytes() const { return workspace_bytes_ / 2; }

  // These are in copies.cc.
  void Upload(std::span<const float> from, Tensor to);
  void Copy(std::span<const TensorCopy> copies);
  void Zero(Tensor x);
  void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to);
  void GatherColumns(Tensor from, Tensor columns, Tensor to);
  void ScatterAddRows(Tensor from, std::span<const uint32_t> rows, std::span<const float> weights,
                      Tensor sum);

  // This is in matmul.cc. The weights are in memory that the GPU reaches.
  void MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation);

  // These are in rowwise.cc.
  void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out);
  void MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon, Tensor out);
  void Add(Tensor x, Tensor sum, float weight);
  void Sigmoid(Tensor x);
  void SigmoidGate(Tensor gate, Tensor x);
  void SqrtSoftplus(Tensor x);
  void Gelu(Tensor x, GeluForm form);
  void Glu(Tensor gate, Tensor up, const GluLimits& limits);
  void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form);

  // These are in mixing.cc.
  void MixStreams(const MixStreamsArgs& args);
  void DotProducts(const DotProductsArgs& args);
  void StreamWeights(const StreamWeightsArgs& args);
  void Pool(const PoolArgs& args);

  // These are in attention.cc.
  void ShortConvolution(Tensor x, Tensor taps, Tensor history);
  void DeltaRule(const DeltaRuleArgs& args);
  void Attention(const AttentionArgs& args) { Attend(args, /*causal=*/true); }
  void ChooseKeys(const IndexerArgs& args);
  void FullAttention(const FullAttentionArgs& args);

 private:
  // A matmul and what is fused with it. MatVecJob describes the fields.
  struct FusedMatMul {
    MatMulArgs args;
    bool unpacked = false;  // The weights are a temporary.
    uint then = kThenNothing;
    Matrix paired;
    Tensor second;
    float weight = 0;
    GluLimits limits;
  };
  // What norm.comp does to some rows. NormJob describes the fields.
  struct FusedNorm {
    std::vector<Tensor> sources;
    Tensor out, probe, gain, gate;
    float mix_epsilon = 0, norm_epsilon = 0;
  };

  OperationBuilder Builder() const { return {allocator_, queue_, speed_}; }

  void QueueMatMuls(std::vector<FusedMatMul> matmuls, Orientation orientation);
  static void AddMatVec(OperationBuilder& operation, const FusedMatMul& matmul);
  // These two return false, with nothing done, if the newest operation is no such matmul.
  bool FuseWithMatMul(const Tensor& out, uint then, const Tensor& second = {}, float weight = 0);
  bool FuseGlu(const Tensor& gate, const Tensor& up, const GluLimits& limits);

  void QueueNorm(FusedNorm norm);
  void Map(uint operation, const Tensor& x, const Tensor& y, float weight = 0,
           const GluLimits& limits = {});
  // Without `causal`, every row sees the positions up to args.first_position.
  void Attend(const AttentionArgs& args, bool causal);

  const Allocator& allocator_;
  WorkQueue& queue_;
  MatMulSpeed speed_;
  std::shared_ptr<std::byte> workspace_;
  size_t workspace_bytes_;
  size_t next_temporary_ = 0;
  // The last matmuls and the last norm, with their numbers in the queue.
  std::vector<FusedMatMul> matmuls_;
  uint64_t matmuls_number_ = 0;
  FusedNorm norm_;
  uint64_t norm_number_ = 0;
};

// Whether the bytes from the first float of `a` to its last overlap those of `b`.
bool Overlap(const Tensor& a, const Tensor& b);

}  // namespace sluice::vulkan
