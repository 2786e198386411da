// The simulated GPU's unified-memory mode. Every operation is queued, and reads its weights from
// the store's buffers only when a fence, a download or Finish forces it to.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/mutex.h"
#include "base/rounding.h"
#include "support/lazy_queue.h"
#include "support/simulated_gpu.h"

namespace sluice::test {
namespace {

// Cuts buffers from a few large slabs, as a driver that limits the number of allocations requires.
class Slabs final : public PageSource {
 public:
  explicit Slabs(LazyQueue& queue) : queue_(&queue) {}

  // The thread of a read that hangs may keep this object after the queue is gone.
  void ForgetQueue() { queue_ = nullptr; }

  std::byte* Map(size_t bytes) override {
    bytes = RoundUp(bytes, page_bytes_);
    const MutexLock lock(mutex_);
    auto range =
        std::ranges::find_if(free_, [&](const auto& each) { return each.second >= bytes; });
    if (range == free_.end()) {
      const Pages& slab = slabs_.emplace_back(std::max(bytes, kSlabBytes));
      range = free_.emplace(slab.data(), slab.size()).first;
    }
    const auto [data, size] = *range;
    free_.erase(range);
    if (size > bytes) free_[data + bytes] = size - bytes;
    std::fill_n(data, bytes, std::byte{0});
    return data;
  }

  // Queued work may still read the memory, unless it comes from a reading thread, which only frees
  // what no operation has been given.
  void Unmap(std::byte* data, size_t bytes) override {
    const auto release = [=, this] {
      std::fill_n(data, bytes, std::byte{0xff});
      const MutexLock lock(mutex_);
      free_[data] = RoundUp(bytes, page_bytes_);
    };
    LazyQueue* queue = std::this_thread::get_id() == owner_ ? queue_.load() : nullptr;
    queue != nullptr ? queue->Add(release) : release();
  }

  void Discard(std::byte* /*data*/, size_t /*bytes*/) override {}

  bool Holds(const std::byte* data) {
    const MutexLock lock(mutex_);
    return std::ranges::any_of(slabs_, [&](const Pages& slab) {
      return slab.data() <= data && data < slab.data() + slab.size();
    });
  }
  size_t count() {
    const MutexLock lock(mutex_);
    return slabs_.size();
  }

 private:
  static constexpr size_t kSlabBytes = 32 << 20;

  const size_t page_bytes_ = sysconf(_SC_PAGESIZE);
  const std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<LazyQueue*> queue_;
  Mutex mutex_;
  std::vector<Pages> slabs_ SLUICE_GUARDED_BY(mutex_);
  std::map<std::byte*, size_t> free_ SLUICE_GUARDED_BY(mutex_);
};

template <typename T>
std::vector<T> CopyOf(std::span<const T> values) {
  return {values.begin(), values.end()};
}

class UnifiedGpu final : public Backend, BackendMemory {
 public:
  explicit UnifiedGpu(GpuSimulation& simulation) : simulation_(simulation) {}
  ~UnifiedGpu() override { slabs_->ForgetQueue(); }

  BackendInfo info() const override {
    return {"simulated", "a simulated GPU with unified memory", kind()};
  }
  BackendMemory& memory() override { return *this; }
  std::shared_ptr<ThreadPool> threads() const override { return host_threads_; }
  size_t OverheadBytes(size_t bytes) const override { return cpu_->OverheadBytes(bytes); }
  MemorySize BufferSize(size_t rows, size_t cols) const override {
    return cpu_->BufferSize(rows, cols);
  }
  size_t tile_rows() const override { return 64; }

  MemoryKind kind() const override { return MemoryKind::kUnified; }
  Pages AllocatePages(size_t bytes) override {
    Pages pages(bytes, slabs_);
    simulation_.slabs = slabs_->count();
    return pages;
  }
  uint64_t working_set_bytes() const override { return simulation_.working_set_bytes; }
  std::string WorkingSetAdvice(uint64_t /*bytes*/) const override { return "Raise it."; }
  size_t slab_bytes() const override { return 200'000; }
  FencePtr FenceWeights() override {
    return simulation_.fences_pass_at_once ? nullptr : queue_.FenceAtEnd();
  }

  void Finish() override {
    if (simulation_.failing) Fail(ErrorKind::kDevice, "the GPU failed.");
    queue_.Drain();
  }
  // An empty step keeps a freed buffer alive for the work before it.
  Buffer Allocate(size_t rows, size_t cols) override {
    const auto buffer = std::make_shared<Buffer>(cpu_->Allocate(rows, cols));
    return {*buffer, {buffer.get(), [this, buffer](void*) { queue_.Add([buffer] {}); }}};
  }
  void Download(Tensor from, std::span<float> to) override {
    Finish();
    cpu_->Download(from, to);
  }

  void MatMul(std::span<const MatMulArgs> all) override {
    queue_.Add([this, all = InPlace(all)] { cpu_->MatMul(all); });
  }
  void MatMulTransposed(std::span<const MatMulArgs> all) override {
    Later(&Backend::MatMulTransposed, InPlace(all));
  }
  void Upload(std::span<const float> from, Tensor to) override {
    Later(&Backend::Upload, CopyOf(from), to);
  }
  void Copy(Tensor from, Tensor to) override { Later(&Backend::Copy, from, to); }
  void Zero(Tensor x) override { Later(&Backend::Zero, x); }
  void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) override {
    Later(&Backend::RmsNorm, x, gain, epsilon, out);
  }
  void MixResiduals(std::span<const Tensor> all, Tensor probe, float epsilon, Tensor out) override {
    Later(&Backend::MixResiduals, CopyOf(all), probe, epsilon, out);
  }
  void Add(Tensor x, Tensor sum, float weight) override { Later(&Backend::Add, x, sum, weight); }
  void SqrtSoftplus(Tensor x) override { Later(&Backend::SqrtSoftplus, x); }
  void Gelu(Tensor x, GeluForm form) override { Later(&Backend::Gelu, x, form); }
  void Sigmoid(Tensor x) override { Later(&Backend::Sigmoid, x); }
  void SigmoidGate(Tensor gate, Tensor x) override { Later(&Backend::SigmoidGate, gate, x); }
  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    Later(&Backend::Glu, gate, up, limits);
  }
  void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) override {
    Later(&Backend::Rope, x, heads, cos_sin, form);
  }
  void MixStreams(const MixStreamsArgs& args) override { Later(&Backend::MixStreams, args); }
  void DotProducts(const DotProductsArgs& args) override { Later(&Backend::DotProducts, args); }
  void StreamWeights(const StreamWeightsArgs& args) override {
    Later(&Backend::StreamWeights, args);
  }
  void Pool(const PoolArgs& args) override { Later(&Backend::Pool, args); }
  void GatherColumns(Tensor from, Tensor columns, Tensor to) override {
    Later(&Backend::GatherColumns, from, columns, to);
  }
  void ChooseKeys(const IndexerArgs& args) override {
    queue_.Add([this, later = args, blocks = CopyOf(args.keys)]() mutable {
      later.keys = blocks;
      cpu_->ChooseKeys(later);
    });
  }
  void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) override {
    Later(&Backend::GatherRows, from, CopyOf(rows), to);
  }
  void ScatterAddRows(Tensor from, std::span<const uint32_t> rows, std::span<const float> weights,
                      Tensor sum) override {
    Later(&Backend::ScatterAddRows, from, CopyOf(rows), CopyOf(weights), sum);
  }
  void ShortConvolution(Tensor x, Tensor taps, Tensor history) override {
    Later(&Backend::ShortConvolution, x, taps, history);
  }
  void DeltaRule(const DeltaRuleArgs& args) override { Later(&Backend::DeltaRule, args); }
  void Attention(const AttentionArgs& args) override {
    queue_.Add([this, later = args, blocks = CopyOf(args.cache)]() mutable {
      later.cache = blocks;
      cpu_->Attention(later);
    });
  }

 private:
  template <typename Operation, typename... Args>
  void Later(Operation operation, const Args&... args) {
    queue_.Add([=, this] { (*cpu_.*operation)(args...); });
  }

  // There is no code here that copies a weight, and any that lies elsewhere is a broken invariant.
  std::vector<MatMulArgs> InPlace(std::span<const MatMulArgs> all) {
    for (const auto& [weights, in, out, precision] : all) {
      SLUICE_CHECK(slabs_->Holds(weights.data) && !weights.on_device);
      simulation_.in_place_bytes += weights.rows * weights.row_bytes() + weights.scale_bytes();
    }
    return CopyOf(all);
  }

  GpuSimulation& simulation_;
  std::unique_ptr<Backend> cpu_ = MakeCpuBackend({.threads = 1});
  std::shared_ptr<ThreadPool> host_threads_ = MakeCpuBackend({.threads = 2})->threads();
  LazyQueue queue_;
  std::shared_ptr<Slabs> slabs_ = std::make_shared<Slabs>(queue_);
};

}  // namespace

std::unique_ptr<Backend> MakeUnifiedGpu(GpuSimulation& simulation) {
  return std::make_unique<UnifiedGpu>(simulation);
}

}  // namespace sluice::test
