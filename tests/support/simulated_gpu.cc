#include "support/simulated_gpu.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/offload/hybrid_matmul.h"
#include "base/error.h"
#include "base/rounding.h"
#include "support/lazy_queue.h"

namespace sluice::test {
namespace {

class SimulatedDevice final : public Device {
 public:
  SimulatedDevice(GpuSimulation& simulation, Backend& cpu) : simulation_(simulation), cpu_(cpu) {}

  Backend& Drained() {
    CheckHealth();
    work_.Drain();
    return cpu_;
  }

  bool integrated() const override { return simulation_.integrated; }
  uint64_t budget_bytes() const override { return simulation_.budget_bytes; }
  uint64_t used_bytes() const override { return used_bytes_; }
  uint64_t Footprint(size_t bytes) const override { return RoundUp(bytes, 512); }
  uint64_t PinFootprint(uint64_t bytes) const override { return bytes / 400; }

  Memory Allocate(size_t bytes) override {
    if (used_bytes_ + Footprint(bytes) > budget_bytes()) Fail(ErrorKind::kMemory, "past the plan.");
    used_bytes_ += Footprint(bytes);
    auto* memory = new std::byte[bytes];
    std::fill_n(memory, bytes, std::byte{0xff});
    return {memory, [this, bytes](const std::byte* allocated) {
              work_.Drain();
              uploads_.Drain();
              used_bytes_ -= Footprint(bytes);
              delete[] allocated;
            }};
  }

  Buffer AllocateOnHost(size_t floats) override {
    const auto buffer = std::make_shared<Buffer>(cpu_.Allocate(1, floats));
    return {*buffer, {buffer.get(), [this, buffer](void*) { work_.Drain(); }}};
  }

  void Pin(Pages& pages) override {
    if (pages.pinned()) return;
    pinned_[pages.data() + pages.size()] = pages.data();
    const uint64_t footprint = PinFootprint(pages.size());
    used_bytes_ += footprint;
    SLUICE_CHECK(used_bytes_ <= budget_bytes());
    pages.KeepPin({pages.data() + pages.size(), [this, footprint](std::byte* end) {
                     used_bytes_ -= footprint;
                     uploads_.Drain();
                     pinned_.erase(end);
                   }});
  }

  FencePtr RecordFence() override { return work_.FenceAtEnd(); }

  FencePtr Send(std::span<const HostToDeviceCopy> uploads, const FencePtr& after) override {
    CheckHealth();
    bool at_once = simulation_.eager_uploads;
    for (const auto& [from, to] : uploads) {
      const auto pin = pinned_.lower_bound(from.data() + from.size());
      const bool pinned = pin != pinned_.end() && pin->second <= from.data();
      simulation_.sent_bytes += from.size();
      simulation_.unpinned_bytes += pinned ? 0 : from.size();
      at_once |= !pinned;
    }
    uploads_.Add([after, all = std::vector(uploads.begin(), uploads.end())] {
      if (after) after->Wait();
      for (const auto& [from, to] : all) std::ranges::copy(from, to);
    });
    if (at_once) uploads_.Drain();
    return uploads_.FenceAtEnd();
  }

  void WorkAfter(const FencePtr& sent) override {
    work_.Add([sent] { sent->Wait(); });
  }

  void Copy(std::span<const TensorCopy> copies) override {
    for (const TensorCopy& copy : copies)
      work_.Add([this, copy] { cpu_.Copy(copy.from, copy.to); });
  }

  void MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation) override {
    for (const MatMulArgs& matmul : matmuls) {
      SLUICE_CHECK(matmul.weights.on_device);
      work_.Add([this, matmul, orientation] { MultiplyNow(matmul, orientation); });
    }
  }

  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    work_.Add([=, this] { cpu_.Glu(gate, up, limits); });
  }

 private:
  void CheckHealth() const {
    if (simulation_.failing) Fail(ErrorKind::kDevice, "the GPU failed.");
  }

  void MultiplyNow(MatMulArgs matmul, Orientation orientation) {
    if (orientation == Orientation::kTransposed) return cpu_.MatMulTransposed({&matmul, 1});
    std::vector<float> in(matmul.in.rows * matmul.in.cols);
    cpu_.Download(matmul.in, in);
    for (size_t i = 0; matmul.precision == Precision::kBf16 && i < in.size(); ++i) {
      in[i] = std::bit_cast<float>((std::bit_cast<uint32_t>(in[i]) + 0x8000) & 0xffff0000);
    }
    matmul.in = {in.data(), matmul.in.rows, matmul.in.cols, matmul.in.cols};
    cpu_.MatMul({matmul});
  }

  GpuSimulation& simulation_;
  Backend& cpu_;
  uint64_t used_bytes_ = 0;
  std::map<const std::byte*, const std::byte*> pinned_;  // From their ends to their starts.
  LazyQueue work_, uploads_;
};

class SimulatedGpu final : public Backend {
 public:
  explicit SimulatedGpu(GpuSimulation& simulation) : device_(simulation, *cpu_) {}

  BackendInfo info() const override {
    return {"simulated", "a simulated GPU", MemoryKind::kDiscrete, Precision::kBf16, "simulated"};
  }
  BackendMemory& memory() override { return device_; }
  std::shared_ptr<ThreadPool> threads() const override { return cpu_->threads(); }
  size_t OverheadBytes(size_t bytes) const override { return 2 * cpu_->OverheadBytes(bytes); }
  MemorySize BufferSize(size_t rows, size_t cols) const override {
    return {.device = device_.Footprint(rows * cols * sizeof(float))};
  }
  size_t tile_rows() const override { return 64; }
  WeightTraffic traffic() const override { return hybrid_.traffic(); }
  void Finish() override { Now(); }

  Buffer Allocate(size_t rows, size_t cols) override {
    const Device::Memory memory = device_.Allocate(rows * cols * sizeof(float));
    Buffer buffer({reinterpret_cast<float*>(memory.get()), rows, cols, cols}, memory);
    Zero(buffer);
    return buffer;
  }

  void MatMul(std::span<const MatMulArgs> all) override {
    hybrid_.MatMul(all, Orientation::kPlain);
  }
  void MatMulTransposed(std::span<const MatMulArgs> all) override {
    hybrid_.MatMul(all, Orientation::kTransposed);
  }

  void FeedForwards(const FeedForwardArgs& args) override { hybrid_.FeedForwards(args); }

  void Upload(std::span<const float> from, Tensor to) override { Now().Upload(from, to); }
  void Download(Tensor from, std::span<float> to) override { Now().Download(from, to); }
  void Copy(Tensor from, Tensor to) override { Now().Copy(from, to); }
  void Zero(Tensor x) override { Now().Zero(x); }
  void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) override {
    Now().RmsNorm(x, gain, epsilon, out);
  }
  void MixResiduals(std::span<const Tensor> all, Tensor probe, float epsilon, Tensor out) override {
    Now().MixResiduals(all, probe, epsilon, out);
  }
  void Add(Tensor x, Tensor sum, float weight) override { Now().Add(x, sum, weight); }
  void SqrtSoftplus(Tensor x) override { Now().SqrtSoftplus(x); }
  void Gelu(Tensor x, GeluForm form) override { Now().Gelu(x, form); }
  void Sigmoid(Tensor x) override { Now().Sigmoid(x); }
  void SigmoidGate(Tensor gate, Tensor x) override { Now().SigmoidGate(gate, x); }
  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    Now().Glu(gate, up, limits);
  }
  void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) override {
    Now().Rope(x, heads, cos_sin, form);
  }
  void MixStreams(const MixStreamsArgs& args) override { Now().MixStreams(args); }
  void DotProducts(const DotProductsArgs& args) override { Now().DotProducts(args); }
  void StreamWeights(const StreamWeightsArgs& args) override { Now().StreamWeights(args); }
  void Pool(const PoolArgs& args) override { Now().Pool(args); }
  void GatherColumns(Tensor from, Tensor columns, Tensor to) override {
    Now().GatherColumns(from, columns, to);
  }
  void ChooseKeys(const IndexerArgs& args) override { Now().ChooseKeys(args); }
  void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) override {
    Now().GatherRows(from, rows, to);
  }
  void ScatterAddRows(Tensor from, std::span<const uint32_t> rows, std::span<const float> weights,
                      Tensor sum) override {
    Now().ScatterAddRows(from, rows, weights, sum);
  }
  void ShortConvolution(Tensor x, Tensor taps, Tensor history) override {
    Now().ShortConvolution(x, taps, history);
  }
  void DeltaRule(const DeltaRuleArgs& args) override { Now().DeltaRule(args); }
  void Attention(const AttentionArgs& args) override { Now().Attention(args); }

 private:
  Backend& Now() { return device_.Drained(); }

  std::unique_ptr<Backend> cpu_ = MakeCpuBackend({});
  SimulatedDevice device_;
  // Trays smaller than most matrices, and sharing at any size.
  HybridMatMul hybrid_{device_,
                       MakeCpuBackend({}),
                       {.staging_bytes = 64'000, .min_sent_bytes = 0, .host_floats = 20'000}};
};

}  // namespace

std::unique_ptr<Backend> MakeSimulatedGpu(GpuSimulation& simulation) {
  if (simulation.unified) return MakeUnifiedGpu(simulation);
  return std::make_unique<SimulatedGpu>(simulation);
}

}  // namespace sluice::test
