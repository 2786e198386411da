#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "backend/cpu/attention.h"
#include "backend/cpu/flush_subnormals.h"
#include "backend/cpu/indexer.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/matmul.h"
#include "base/rounding.h"
#include "base/thread_pool.h"
#include "base/trace.h"
#include "os/pages.h"

namespace sluice {
namespace {

// Work on fewer floats than this is done sooner than it is handed to another thread.
constexpr size_t kTaskFloats = 8192;
// A thread's stack, its part of attention's unmerged sums, and its workspace. A matmul by chains
// takes the most of that, with 3.6 MB.
constexpr size_t kThreadBytes = 4'800'000;

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options)
      : kernels_(cpu::KernelsFor(options.isa)),
        pool_(std::make_shared<ThreadPool>(options.threads)),
        workspaces_(pool_->size()),
        reason_(options.reason) {}

  BackendInfo info() const override {
    return {"cpu", fmt::format("cpu ({}, {} thread{}){}", IsaName(kernels_.isa), pool_->size(),
                               pool_->size() == 1 ? "" : "s",
                               reason_.empty() ? "" : ", since " + reason_)};
  }

  std::shared_ptr<ThreadPool> threads() const override { return pool_; }

  size_t OverheadBytes(size_t input_bytes) const override {
    return input_bytes + pool_->size() * kThreadBytes;
  }

  MemorySize BufferSize(size_t rows, size_t cols) const override {
    return {.host = rows * cols * sizeof(float)};
  }

  size_t tile_rows() const override { return 256; }

  Buffer Allocate(size_t rows, size_t cols) override {
    const auto pages = std::make_shared<Pages>(rows * cols * sizeof(float));
    return {{reinterpret_cast<float*>(pages->data()), rows, cols, cols}, pages};
  }

  void Upload(std::span<const float> from, Tensor to) override {
    SLUICE_CHECK(from.size() == to.rows * to.cols);
    Copy({const_cast<float*>(from.data()), to.rows, to.cols, to.cols}, to);
  }

  void Download(Tensor from, std::span<float> to) override {
    SLUICE_CHECK(to.size() == from.rows * from.cols);
    Copy(from, {to.data(), from.rows, from.cols, from.cols});
  }

  void Copy(Tensor from, Tensor to) override {
    CheckSameShape(from, to);
    ForRows(to, [&](size_t row, size_t) { std::copy_n(from.row(row), to.cols, to.row(row)); });
  }

  void Zero(Tensor x) override {
    ForRows(x, [&](size_t row, size_t) { std::fill_n(x.row(row), x.cols, 0.0f); });
  }

  void MatMul(std::span<const MatMulArgs> matmuls) override {
    const trace::Span span(trace::kCpu, "matmul");
    cpu::MatMulInParallel(matmuls, kernels_, *pool_, shared_, workspaces_);
  }

  void MatMulTransposed(std::span<const MatMulArgs> matmuls) override {
    Run("transposed matmul", matmuls.size(), [&](size_t index, size_t worker) {
      matmuls[index].CheckShapes(Orientation::kTransposed);
      kernels_.matmul_transposed(matmuls[index], workspaces_[worker]);
    });
  }

  void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) override {
    CheckSameShape(x, out);
    SLUICE_CHECK(gain.cols == x.cols);
    ForRows(x, [&](size_t row, size_t) {
      kernels_.rms_norm(x.row(row), gain.row(row % gain.rows), x.cols, epsilon, out.row(row));
    });
  }

  void MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon,
                    Tensor out) override {
    SLUICE_CHECK(!candidates.empty() && probe.cols == out.cols);
    for (const Tensor& candidate : candidates) CheckSameShape(candidate, out);
    ForRows(out, [&](size_t row, size_t worker) {
      kernels_.mix_row(candidates, row, probe.data, epsilon, out.row(row), workspaces_[worker]);
    });
  }

  void Add(Tensor x, Tensor sum, float weight) override {
    CheckSameShape(x, sum);
    ForRows(x, [&](size_t row, size_t) {
      kernels_.add_scaled(x.row(row), weight, x.cols, sum.row(row));
    });
  }

  void Sigmoid(Tensor x) override {
    ForRows(x, [&](size_t row, size_t) { kernels_.sigmoid(x.row(row), x.cols); });
  }

  void SigmoidGate(Tensor gate, Tensor x) override {
    CheckSameShape(gate, x);
    ForRows(x,
            [&](size_t row, size_t) { kernels_.sigmoid_gate(gate.row(row), x.cols, x.row(row)); });
  }

  void SqrtSoftplus(Tensor x) override {
    ForRows(x, [&](size_t row, size_t) { kernels_.sqrt_softplus(x.row(row), x.cols); });
  }

  void Gelu(Tensor x, GeluForm form) override {
    ForRows(x, [&](size_t row, size_t) { kernels_.gelu(x.row(row), x.cols, form); });
  }

  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    CheckSameShape(gate, up);
    ForRows(up,
            [&](size_t row, size_t) { kernels_.glu(gate.row(row), up.row(row), up.cols, limits); });
  }

  void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) override {
    const size_t width = x.cols / heads;
    SLUICE_CHECK(cos_sin.rows == x.rows && cos_sin.cols + form.trailing <= width);
    ForRows(x, [&](size_t row, size_t) {
      for (size_t head = 1; head <= heads; ++head) {
        float* pairs = x.row(row) + head * width - form.trailing - cos_sin.cols;
        for (size_t i = 0; i < cos_sin.cols / 2; ++i)
          RotatePair(pairs, cos_sin.row(row), i, cos_sin.cols / 2, form.pairing);
      }
    });
  }

  void MixStreams(const MixStreamsArgs& args) override {
    args.CheckShapes();
    const size_t step = RoundUp(DivideUp(kTaskFloats, args.weights.cols), cpu::kChains);
    const size_t strips = DivideUp(args.width, step);
    Run("mixing streams", args.out.rows * strips, [&](size_t index, size_t) {
      const size_t first = index % strips * step;
      kernels_.mix_streams(args, index / strips, first, std::min(step, args.width - first));
    });
  }

  void DotProducts(const DotProductsArgs& args) override {
    args.CheckShapes();
    const size_t count = args.out.rows * args.out.cols;
    ForItems(count, args.x.cols, [&](size_t index, size_t) {
      const size_t row = index / args.out.cols, col = index % args.out.cols;
      args.out.row(row)[col] = kernels_.segmented_dot(
          args.x.row(row), args.vectors.row(row * args.step + col), args.x.cols);
    });
  }

  void StreamWeights(const StreamWeightsArgs& args) override {
    args.CheckShapes();
    ForItems(args.logits.rows, args.logits.cols * args.iterations,
             [&](size_t row, size_t) { kernels_.stream_weights(args, row); });
  }

  void Pool(const PoolArgs& args) override {
    args.CheckShapes();
    Run("pooling", args.out.rows, [&](size_t group, size_t) { kernels_.pool(args, group); });
  }

  void GatherColumns(Tensor from, Tensor columns, Tensor to) override {
    SLUICE_CHECK(from.rows == to.rows && columns.cols == to.cols);
    ForRows(to, [&](size_t row, size_t) {
      for (size_t col = 0; col < to.cols; ++col) {
        const auto source = static_cast<int32_t>(columns.data[col]);
        to.row(row)[col] = source < 0 ? 0 : from.row(row)[source];
      }
    });
  }

  void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) override {
    SLUICE_CHECK(rows.size() == to.rows && from.cols == to.cols);
    ForRows(to, [&](size_t row, size_t) {
      std::copy_n(from.Rows(rows[row], 1).data, to.cols, to.row(row));
    });
  }

  void ScatterAddRows(Tensor from, std::span<const uint32_t> rows, std::span<const float> weights,
                      Tensor sum) override {
    SLUICE_CHECK(rows.size() == from.rows && weights.size() == from.rows && from.cols == sum.cols);
    ForColumns(from, [&](size_t first, size_t count) {
      for (size_t i = 0; i < from.rows; ++i) {
        kernels_.add_scaled(from.row(i) + first, weights[i], count,
                            sum.Rows(rows[i], 1).data + first);
      }
    });
  }

  void ShortConvolution(Tensor x, Tensor taps, Tensor history) override {
    SLUICE_CHECK(history.rows + 1 == taps.rows);
    ForColumns(x, [&](size_t first, size_t count) {
      // Without history there is no memory to point into.
      const Tensor past = history.rows == 0 ? history : history.Cols(first, count);
      kernels_.short_convolution(x.Cols(first, count), taps.Cols(first, count), past);
    });
  }

  void DeltaRule(const DeltaRuleArgs& args) override {
    args.CheckShapes();
    Run("delta rule", args.beta.cols, [&](size_t head, size_t worker) {
      kernels_.delta_rule_head(args, head, workspaces_[worker]);
    });
  }

  void Attention(const AttentionArgs& args) override {
    const trace::Span span(trace::kCpu, "attention");
    cpu::AttentionInParallel(args, kernels_, *pool_, shared_, workspaces_);
  }

  void ChooseKeys(const IndexerArgs& args) override {
    const trace::Span span(trace::kCpu, "indexer");
    cpu::ChooseKeysInParallel(args, kernels_, *pool_, shared_, workspaces_);
  }

 private:
  // Runs kernels on the pool. Its threads also do other work, which keeps its subnormals.
  template <typename Fn>
  void Run(std::string_view name, size_t count, const Fn& fn) {
    const trace::Span span(trace::kCpu, name);
    pool_->Run(count, [&](size_t index, size_t worker) {
      const cpu::FlushSubnormals flush;
      fn(index, worker);
    });
  }

  // Calls fn(item, worker) for `count` items, each of which works on about `floats`.
  template <typename Fn>
  void ForItems(size_t count, size_t floats, const Fn& fn) {
    if (floats == 0) return;
    const size_t step = DivideUp(kTaskFloats, floats);
    Run("by rows", DivideUp(count, step), [&](size_t index, size_t worker) {
      const size_t end = std::min(count, (index + 1) * step);
      for (size_t item = index * step; item < end; ++item) fn(item, worker);
    });
  }

  // Calls fn(row, worker) for each row of `x`.
  template <typename Fn>
  void ForRows(const Tensor& x, const Fn& fn) {
    ForItems(x.rows, x.cols, fn);
  }

  // Calls fn(first column, count) for strips of `x`, for work that must take the rows in order.
  template <typename Fn>
  void ForColumns(const Tensor& x, const Fn& fn) {
    if (x.rows == 0) return;
    const size_t shared_out = std::clamp<size_t>(x.cols / pool_->size(), 256, 1024);
    const size_t step = RoundUp(std::max(shared_out, kTaskFloats / x.rows), cpu::kChains);
    Run("by columns", DivideUp(x.cols, step),
        [&](size_t index, size_t) { fn(index * step, std::min(step, x.cols - index * step)); });
  }

  const cpu::Kernels& kernels_;
  std::shared_ptr<ThreadPool> pool_;
  std::vector<cpu::Workspace> workspaces_;
  cpu::Workspace shared_;  // For a matmul's packed inputs, attention's unmerged sums, or scores.
  std::string reason_;
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(const CpuOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace sluice
