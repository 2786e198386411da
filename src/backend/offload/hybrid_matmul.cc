#include "backend/offload/hybrid_matmul.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/stopwatch.h"

namespace sluice {
namespace {

size_t FloatsOf(const Tensor& tensor) { return tensor.rows * tensor.cols; }

// Cuts contiguous tensors from the host buffer.
class HostCutter {
 public:
  explicit HostCutter(const Tensor& buffer) : buffer_(buffer) {}

  Tensor Take(const Tensor& like) {
    const size_t first = std::exchange(used_, used_ + FloatsOf(like));
    return {buffer_.Cols(first, FloatsOf(like)).data, like.rows, like.cols, like.cols};
  }

 private:
  Tensor buffer_;
  size_t used_ = 0;
};

double WeightBytes(std::span<const MatMulArgs> matmuls) {
  double bytes = 0;
  for (const MatMulArgs& each : matmuls)
    bytes += static_cast<double>(UploadLayout::Bytes(each.weights));
  return bytes;
}

}  // namespace

void HybridMatMul::Rate::Note(double more_bytes, double more_seconds) {
  constexpr double kMemorySeconds = 0.05;
  const double kept = std::exp(-more_seconds / kMemorySeconds);
  bytes = kept * bytes + more_bytes;
  seconds = kept * seconds + more_seconds;
}

HybridMatMul::HybridMatMul(Device& device, std::unique_ptr<Backend> cpu,
                           const HybridOptions& options)
    : device_(device),
      cpu_(std::move(cpu)),
      options_(options),
      staging_(device, options.staging_bytes),
      host_(device.AllocateOnHost(options.host_floats)) {}

HybridMatMul::Rate& HybridMatMul::CpuRate(const MatMulArgs& like) {
  return cpu_rates_[{like.weights.format, like.in.rows}];
}

HybridMatMul::Division HybridMatMul::Divide(std::span<const MatMulArgs> matmuls) const {
  Division division;
  size_t floats = 0;
  for (const MatMulArgs& matmul : matmuls) {
    const size_t with_it = floats + FloatsOf(matmul.in) + FloatsOf(matmul.out);
    if (matmul.weights.on_device) {
      division.resident.push_back(matmul);
    } else if (matmul.precision != Precision::kFloat32 || matmul.in.rows > kFewRows ||
               with_it > host_.cols || !options_.gpu_has_cpu_bits) {
      division.sent.push_back(matmul);
    } else {
      division.kept.push_back(matmul);
      floats = with_it;
    }
  }
  // An upload costs the same for any number of input rows, so matmuls with the most are sent first.
  std::ranges::stable_sort(division.kept, std::greater(),
                           [](const MatMulArgs& each) { return each.in.rows; });
  return division;
}

double HybridMatMul::PcieBytes(const Division& division, double bytes) {
  if (division.kept.empty()) return bytes;
  const double pcie = pcie_rate_.bytes_per_second();
  const double cpu = CpuRate(division.kept.back()).bytes_per_second();
  const double even = (bytes + cpu * options_.hand_over_seconds) * pcie / (pcie + cpu);
  // Each side keeps a little work, so that its rate stays known.
  return std::clamp(even, 0.05 * bytes, 0.95 * bytes);
}

void HybridMatMul::SendUpTo(double bytes, Division& division) const {
  double owed = bytes - WeightBytes(division.sent);
  for (MatMulArgs& matmul : division.kept) {
    const auto own = static_cast<double>(UploadLayout::Bytes(matmul.weights));
    const double moved = std::clamp(owed, 0.0, own);
    const size_t all = matmul.weights.rows;
    // The CPU must read unchecked weights anyway, and multiplies them on the way.
    if (matmul.weights.pending_checks != nullptr) continue;
    // The CPU multiplies by a few rows in less time than it takes to copy the weights for an
    // upload.
    if (moved <= static_cast<double>(options_.min_sent_bytes) ||
        !device_.UploadsDirectly(matmul.weights.data))
      continue;
    const auto rows = static_cast<size_t>(std::ceil(moved / own * static_cast<double>(all)));
    division.sent.push_back(matmul.Outputs(0, rows));
    matmul = matmul.Outputs(rows, all - rows);
    owed -= moved;
  }
  std::erase_if(division.kept, [](const MatMulArgs& matmul) { return matmul.weights.rows == 0; });
}

HybridMatMul::HostWork HybridMatMul::OnHost(std::span<const MatMulArgs> matmuls) const {
  HostWork work;
  HostCutter host(host_);
  for (const MatMulArgs& matmul : matmuls) {
    if (work.inputs.empty() || work.inputs.back().from != matmul.in) {
      work.inputs.push_back({matmul.in, host.Take(matmul.in)});
    }
    work.outputs.push_back({host.Take(matmul.out), matmul.out});
    work.matmuls.push_back({matmul.weights, work.inputs.back().to, work.outputs.back().from});
  }
  return work;
}

void HybridMatMul::Run(const Division& division, Orientation orientation,
                       std::span<const MatMulArgs> next) {
  const HostWork work = OnHost(division.kept);
  device_.Copy(work.inputs);
  // This fence is also past the last call's outputs, whose host buffer is about to be used again.
  const FencePtr fetched = work.matmuls.empty() ? nullptr : device_.RecordFence();
  device_.MatMul(division.resident, orientation);
  staging_.MatMul();
  staging_.Load(next, orientation);
  if (!fetched) return;

  fetched->Wait();
  const double bytes = WeightBytes(work.matmuls);
  const Stopwatch watch;
  if (orientation == Orientation::kPlain) {
    cpu_->MatMul(work.matmuls);
    CpuRate(work.matmuls.back()).Note(bytes, watch.seconds());
  } else {
    cpu_->MatMulTransposed(work.matmuls);
  }
  traffic_.on_cpu += static_cast<uint64_t>(bytes);
  device_.Copy(work.outputs);
}

bool HybridMatMul::TryOnCpu(const FeedForwardArgs& args) {
  size_t floats = FloatsOf(args.gate) + FloatsOf(args.up);
  for (const FeedForward& part : args.parts) floats += FloatsOf(part.in) + FloatsOf(part.out);
  if (floats > host_.cols) return false;
  HostCutter host(host_);
  std::vector<FeedForward> parts(args.parts.begin(), args.parts.end());
  std::vector<TensorCopy> inputs, outputs;
  for (FeedForward& part : parts) {
    if (inputs.empty() || inputs.back().from != part.in)
      inputs.push_back({part.in, host.Take(part.in)});
    outputs.push_back({host.Take(part.out), part.out});
    part.in = inputs.back().to;
    part.out = outputs.back().from;
    for (const Matrix& each : {part.gate, part.up, part.down})
      traffic_.on_cpu += UploadLayout::Bytes(each);
  }
  device_.Copy(inputs);
  device_.RecordFence()->Wait();
  cpu_->FeedForwards({parts, args.limits, host.Take(args.gate), host.Take(args.up)});
  device_.Copy(outputs);
  return true;
}

void HybridMatMul::AwaitUploads() {
  const StagingRing::UploadStats stats = staging_.Finish();
  pcie_rate_.Note(static_cast<double>(stats.bytes), stats.copy_seconds);
  traffic_.sent += stats.bytes;
}

void HybridMatMul::MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation) {
  Division division = Divide(matmuls);
  // A transposed matmul sums over the rows of its weights, so it cannot be split between them.
  if (orientation == Orientation::kPlain) {
    SendUpTo(PcieBytes(division, WeightBytes(division.sent) + WeightBytes(division.kept)),
             division);
  }
  staging_.Load(division.sent, orientation);
  Run(division, orientation);
  AwaitUploads();
}

void HybridMatMul::FeedForwards(const FeedForwardArgs& args) {
  Division first = Divide(args.GateAndUp()), second = Divide(args.Down());
  const auto unchecked = [](const FeedForward& part) {
    return part.gate.pending_checks != nullptr;
  };
  if (first.sent.empty() && std::ranges::all_of(args.parts, unchecked) && TryOnCpu(args)) return;
  const double first_bytes = WeightBytes(first.sent) + WeightBytes(first.kept);
  const double second_bytes = WeightBytes(second.sent) + WeightBytes(second.kept);
  // The uploads go first to the down projections, as far as the ring can take those early. At best
  // the CPU is then handed work only once.
  const double early = std::min(second_bytes, static_cast<double>(staging_.capacity_bytes()));
  const double pcie_bytes = PcieBytes(first, first_bytes + second_bytes);
  SendUpTo(PcieBytes(first, first_bytes + early) - early, first);
  const bool all_early = early == second_bytes && pcie_bytes >= early;
  SendUpTo(all_early ? HUGE_VAL : pcie_bytes - WeightBytes(first.sent), second);

  staging_.Load(first.sent, Orientation::kPlain);
  Run(first, Orientation::kPlain, second.sent);
  device_.Glu(args.gate, args.up, args.limits);
  Run(second, Orientation::kPlain);
  AwaitUploads();
}

}  // namespace sluice
