#include "backend/cuda/cuda_backend.h"

#include "backend/cuda/cuda_device.h"
#include "backend/cuda/status.h"
#include "backend/offload/hybrid_matmul.h"
#include "base/error.h"

namespace sluice {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const GpuOptions& options)
      : device_(options),
        queue_(device_.queue()),
        hybrid_(device_, MakeCpuBackend(options.cpu), {device_.staging_bytes()}) {}

  BackendInfo info() const override {
    return {"cuda",
            fmt::format("cuda ({}) and {}", device_.name(), hybrid_.cpu().info().description),
            device_.kind(), Precision::kBf16, device_.name()};
  }
  BackendMemory& memory() override { return device_; }
  std::shared_ptr<ThreadPool> threads() const override { return hybrid_.cpu().threads(); }
  size_t OverheadBytes(size_t /*input_bytes*/) const override {
    // The driver grows as it loads kernels and pins memory.
    constexpr size_t kDriverGrowthBytes = 100'000'000;
    return kDriverGrowthBytes +
           hybrid_.cpu().OverheadBytes(HybridOptions().host_floats * sizeof(float));
  }
  MemorySize BufferSize(size_t rows, size_t cols) const override {
    return {.device = device_.Footprint(rows * cols * sizeof(float))};
  }
  size_t tile_rows() const override { return 1024; }
  WeightTraffic traffic() const override { return hybrid_.traffic(); }

  void Finish() override { cuda::Check(cudaStreamSynchronize(queue_.stream), "computing"); }

  Buffer Allocate(size_t rows, size_t cols) override {
    const Device::Memory memory = device_.Allocate(rows * cols * sizeof(float));
    Buffer buffer({reinterpret_cast<float*>(memory.get()), rows, cols, cols}, memory);
    Zero(buffer);
    return buffer;
  }

  void Upload(std::span<const float> from, Tensor to) override {
    SLUICE_CHECK(from.size() == to.rows * to.cols);
    // Waiting for the queue to empty would cost more than a few launches.
    constexpr size_t kFewFloats = 4096;
    if (from.size() <= kFewFloats && (to.rows == 1 || to.stride == to.cols))
      return cuda::UploadFew(queue_, std::as_bytes(from), to.data);
    Transfer({const_cast<float*>(from.data()), to.rows, to.cols, to.cols}, to, "receiving rows");
  }
  void Download(Tensor from, std::span<float> to) override {
    SLUICE_CHECK(to.size() == from.rows * from.cols);
    Transfer(from, {to.data(), from.rows, from.cols, from.cols}, "computing");
  }
  void Copy(Tensor from, Tensor to) override {
    CheckSameShape(from, to);
    // The driver's copy is faster, but slower to start.
    const size_t bytes = to.rows * to.cols * sizeof(float);
    if (bytes > 1'000'000 && from.stride == from.cols && to.stride == to.cols) {
      return cuda::Check(
          cudaMemcpyAsync(to.data, from.data, bytes, cudaMemcpyDeviceToDevice, queue_.stream),
          "computing");
    }
    const TensorCopy copy = {from, to};
    device_.Copy({&copy, 1});
  }
  void Zero(Tensor x) override { cuda::Zero(queue_, x); }

  void MatMul(std::span<const MatMulArgs> matmuls) override {
    hybrid_.MatMul(matmuls, Orientation::kPlain);
  }
  void MatMulTransposed(std::span<const MatMulArgs> matmuls) override {
    hybrid_.MatMul(matmuls, Orientation::kTransposed);
  }

  void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) override {
    cuda::RmsNorm(queue_, x, gain, epsilon, out);
  }
  void MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon,
                    Tensor out) override {
    cuda::MixResiduals(queue_, candidates, probe, epsilon, out);
  }
  void Add(Tensor x, Tensor sum, float weight) override { cuda::Add(queue_, x, sum, weight); }
  void Sigmoid(Tensor x) override { cuda::Sigmoid(queue_, x); }
  void SigmoidGate(Tensor gate, Tensor x) override { cuda::SigmoidGate(queue_, gate, x); }
  void SqrtSoftplus(Tensor x) override { cuda::SqrtSoftplus(queue_, x); }
  void Gelu(Tensor x, GeluForm form) override { cuda::Gelu(queue_, x, form); }
  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    device_.Glu(gate, up, limits);
  }
  void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) override {
    cuda::Rope(queue_, x, heads, cos_sin, form);
  }
  void FeedForwards(const FeedForwardArgs& args) override { hybrid_.FeedForwards(args); }

  void MixStreams(const MixStreamsArgs& args) override { cuda::MixStreams(queue_, args); }
  void DotProducts(const DotProductsArgs& args) override { cuda::DotProducts(queue_, args); }
  void StreamWeights(const StreamWeightsArgs& args) override { cuda::StreamWeights(queue_, args); }
  void Pool(const PoolArgs& args) override { cuda::Pool(queue_, args); }
  void GatherColumns(Tensor from, Tensor columns, Tensor to) override {
    cuda::GatherColumns(queue_, from, columns, to);
  }
  void ChooseKeys(const IndexerArgs& args) override { cuda::ChooseKeys(queue_, args); }
  void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) override {
    cuda::GatherRows(queue_, from, rows, to);
  }
  void ScatterAddRows(Tensor from, std::span<const uint32_t> rows, std::span<const float> weights,
                      Tensor sum) override {
    cuda::ScatterAddRows(queue_, from, rows, weights, sum);
  }

  void ShortConvolution(Tensor x, Tensor taps, Tensor history) override {
    cuda::ShortConvolution(queue_, x, taps, history);
  }
  void DeltaRule(const DeltaRuleArgs& args) override { cuda::DeltaRule(queue_, args); }
  void Attention(const AttentionArgs& args) override {
    std::vector<Tensor> blocks;
    for (size_t group = 0; group < args.groups; ++group)
      cuda::Attention(queue_, args.Group(group, blocks));
  }

  void FullAttention(const FullAttentionArgs& args) override {
    if (!cuda::TryFullAttention(queue_, args)) Backend::FullAttention(args);
  }

 private:
  // Copies between the host and the card in either direction, and waits for the copy.
  void Transfer(Tensor from, Tensor to, std::string_view doing) {
    if (to.rows * to.cols == 0) return;
    const auto pitch = [](const Tensor& x) {
      return (x.rows == 1 ? x.cols : x.stride) * sizeof(float);
    };
    cuda::Check(
        cudaMemcpy2DAsync(to.data, pitch(to), from.data, pitch(from), to.cols * sizeof(float),
                          to.rows, cudaMemcpyDefault, queue_.stream),
        doing);
    Finish();
  }

  cuda::CudaDevice device_;
  const cuda::Queue& queue_;
  HybridMatMul hybrid_;
};

}  // namespace

bool HasCudaCard() {
  int count = 0, driver = 0;
  cudaDriverGetVersion(&driver);
  return driver != 0 && cudaGetDeviceCount(&count) != cudaErrorNoDevice;
}

std::unique_ptr<Backend> MakeCudaBackend(const GpuOptions& options) {
  return std::make_unique<CudaBackend>(options);
}

}  // namespace sluice
