// What the back ends for unified and for discrete GPUs share, which is every operation without
// weights. They trust the GPU: vulkan_backend.cc chooses and checks one.
#pragma once

#include <memory>

#include "backend/registry.h"
#include "backend/vulkan/kernels/kernels.h"

namespace sluice::vulkan {

class ShaderBackend : public Backend {
 public:
  ShaderBackend(std::shared_ptr<Context> context, BackendInfo info)
      : allocator_(std::make_shared<Allocator>(std::move(context))),
        queue_(std::make_shared<WorkQueue>(allocator_)),
        info_(std::move(info)) {}

  BackendInfo info() const override { return info_; }
  GpuCounters counters() const override { return queue_->counters(); }
  void Flush() override { queue_->Flush(); }
  void Finish() override { queue_->Flush()->Wait(); }

  Buffer Allocate(size_t rows, size_t cols) override;
  void Upload(std::span<const float> from, Tensor to) override;
  void Download(Tensor from, std::span<float> to) override;
  void Copy(Tensor from, Tensor to) override {
    const TensorCopy copy = {from, to};
    kernels().Copy({&copy, 1});
  }
  void Zero(Tensor x) override { kernels().Zero(x); }

  void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) override {
    kernels().RmsNorm(x, gain, epsilon, out);
  }
  void MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon,
                    Tensor out) override {
    kernels().MixResiduals(candidates, probe, epsilon, out);
  }
  void Add(Tensor x, Tensor sum, float weight) override { kernels().Add(x, sum, weight); }
  void Sigmoid(Tensor x) override { kernels().Sigmoid(x); }
  void SigmoidGate(Tensor gate, Tensor x) override { kernels().SigmoidGate(gate, x); }
  void SqrtSoftplus(Tensor x) override { kernels().SqrtSoftplus(x); }
  void Gelu(Tensor x, GeluForm form) override { kernels().Gelu(x, form); }
  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    kernels().Glu(gate, up, limits);
  }
  void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) override {
    kernels().Rope(x, heads, cos_sin, form);
  }
  void MixStreams(const MixStreamsArgs& args) override { kernels().MixStreams(args); }
  void DotProducts(const DotProductsArgs& args) override { kernels().DotProducts(args); }
  void StreamWeights(const StreamWeightsArgs& args) override { kernels().StreamWeights(args); }
  void Pool(const PoolArgs& args) override { kernels().Pool(args); }
  void GatherColumns(Tensor from, Tensor columns, Tensor to) override {
    kernels().GatherColumns(from, columns, to);
  }
  void ChooseKeys(const IndexerArgs& args) override { kernels().ChooseKeys(args); }
  void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) override {
    kernels().GatherRows(from, rows, to);
  }
  void ScatterAddRows(Tensor from, std::span<const uint32_t> rows, std::span<const float> weights,
                      Tensor sum) override {
    kernels().ScatterAddRows(from, rows, weights, sum);
  }
  void ShortConvolution(Tensor x, Tensor taps, Tensor history) override {
    kernels().ShortConvolution(x, taps, history);
  }
  void DeltaRule(const DeltaRuleArgs& args) override { kernels().DeltaRule(args); }
  void Attention(const AttentionArgs& args) override { kernels().Attention(args); }
  void FullAttention(const FullAttentionArgs& args) override { kernels().FullAttention(args); }

 protected:
  // Returns the floats at `data` in the shape of `like`.
  static Tensor Contiguous(const float* data, const Tensor& like);
  static void CopyOnHost(const Tensor& from, const Tensor& to);

  virtual Kernels& kernels() = 0;
  virtual std::shared_ptr<std::byte> AllocateTensor(size_t bytes) = 0;
  // These two copy from or to ordinary memory after all earlier operations, and wait for that.
  virtual void WriteNow(const Tensor& on_host, const Tensor& to) = 0;
  virtual void ReadNow(const Tensor& from, const Tensor& on_host) = 0;

  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<WorkQueue> queue_;

 private:
  BackendInfo info_;
};

// `speed` decides where long work is cut.
std::unique_ptr<Backend> MakeUnifiedBackend(std::shared_ptr<Context> context,
                                            const BackendInfo& info, const MatMulSpeed& speed,
                                            const GpuOptions& options);
std::unique_ptr<Backend> MakeDiscreteBackend(std::shared_ptr<Context> context,
                                             const BackendInfo& info, const MatMulSpeed& speed,
                                             const GpuOptions& options);

}  // namespace sluice::vulkan
