#include "backend/product_sharer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/stopwatch.h"

namespace sluice {
namespace {

// For its inputs to reach the processor, and its threads to wake.
constexpr double kHandOverSeconds = 100e-6;

size_t FloatsOf(const Tensor& tensor) { return tensor.rows * tensor.cols; }

const Matrix& FirstMatrix(const Product& product) { return product.weights; }
const Matrix& FirstMatrix(const FeedForward& part) { return part.gate; }

size_t TemporaryFloats(const Product& /*product*/) { return 0; }
size_t TemporaryFloats(const FeedForward& part) { return 2 * part.in.rows * part.gate.rows; }

size_t HostBytes(const Matrix& matrix) { return matrix.on_device ? 0 : Cargo::Bytes(matrix); }
size_t HostBytes(const Product& product) { return HostBytes(product.weights); }
size_t HostBytes(const FeedForward& part) {
  return HostBytes(part.gate) + HostBytes(part.up) + HostBytes(part.down);
}

template <typename Work>
double HostBytes(const std::vector<Work>& all) {
  double bytes = 0;
  for (const Work& each : all) bytes += static_cast<double>(HostBytes(each));
  return bytes;
}

size_t RowsOf(std::span<const FeedForward> parts) {
  size_t rows = 0;
  for (const FeedForward& part : parts) rows += part.in.rows;
  return rows;
}

}  // namespace

// Tensors in the host's memory that stand in for the device's.
class ProductSharer::HostCopies {
 public:
  explicit HostCopies(const Tensor& memory) : left_(memory) {}

  Tensor Take(size_t rows, size_t cols) {
    const Tensor taken = {left_.data, rows, cols, cols};
    left_ = left_.Cols(rows * cols, left_.cols - rows * cols);
    return taken;
  }

  template <typename Work>
  void StandIn(std::vector<Work>& all) {
    for (Work& work : all) {
      if (inputs.empty() || inputs.back().from != work.in) {
        inputs.push_back({work.in, Take(work.in.rows, work.in.cols)});
      }
      outputs.push_back({Take(work.out.rows, work.out.cols), work.out});
      work.in = inputs.back().to;
      work.out = outputs.back().from;
    }
  }

  std::vector<TensorCopy> inputs, outputs;

 private:
  Tensor left_;
};

void ProductSharer::Rate::Note(double more_bytes, double more_seconds) {
  constexpr double kMemorySeconds = 0.05;
  const double kept = std::exp(-more_seconds / kMemorySeconds);
  bytes = kept * bytes + more_bytes;
  seconds = kept * seconds + more_seconds;
}

ProductSharer::ProductSharer(Device& device, std::unique_ptr<Backend> processor,
                             const SharerOptions& options)
    : device_(device),
      processor_(std::move(processor)),
      options_(options),
      conveyor_(device, options.conveyor_bytes),
      host_(device.AllocateOnHost(options.host_floats)) {}

ProductSharer::Rate& ProductSharer::ProcessorRate(const Matrix& weights, const Tensor& in) {
  return processor_rates_[{weights.format, in.rows}];
}

template <typename Work>
ProductSharer::Division<Work> ProductSharer::Divide(std::span<const Work> all) const {
  Division<Work> division;
  size_t floats = 0;
  for (const Work& work : all) {
    const size_t with_it = floats + FloatsOf(work.in) + FloatsOf(work.out) + TemporaryFloats(work);
    const bool possible = !FirstMatrix(work).on_device && work.precision == Precision::kFloat32 &&
                          work.in.rows <= kFewRows && with_it <= host_.cols;
    (possible ? division.for_processor : division.for_device).push_back(work);
    if (possible) floats = with_it;
  }
  return division;
}

void ProductSharer::Balance(Division<Product>& division) {
  auto& [sent, kept] = division;
  if (kept.empty()) return;
  const double link = link_rate_.bytes_per_second();
  const double processor = ProcessorRate(kept[0].weights, kept[0].in).bytes_per_second();
  // Each keeps a little, so that its rate stays known.
  const double share = std::clamp(link / (link + processor), 0.05, 0.95);
  double owed = share * (HostBytes(sent) + HostBytes(kept)) - HostBytes(sent);
  for (Product& product : kept) {
    const auto bytes = static_cast<double>(HostBytes(product));
    const double moved = std::clamp(owed, 0.0, bytes);
    const size_t all = product.weights.rows;
    if (moved <= static_cast<double>(options_.least_sent_bytes)) continue;
    const auto rows = static_cast<size_t>(moved / bytes * static_cast<double>(all));
    if (rows == 0) continue;
    sent.push_back(product.Outputs(0, rows));
    product = product.Outputs(rows, all - rows);
    owed -= moved;
  }
  std::erase_if(kept, [](const Product& product) { return product.weights.rows == 0; });
}

void ProductSharer::Balance(Division<FeedForward>& division) {
  auto& [sent, kept] = division;
  const auto link_seconds = [&](const FeedForward& part) {
    return static_cast<double>(HostBytes(part)) / link_rate_.bytes_per_second();
  };
  const auto processor_seconds = [&](const FeedForward& part) {
    return static_cast<double>(HostBytes(part)) / ProcessorRate(part.gate, part.in).bytes_per_second();
  };
  double link = 0, processor = kHandOverSeconds;
  for (const FeedForward& part : sent) link += link_seconds(part);
  for (const FeedForward& part : kept) processor += processor_seconds(part);
  // The link does not mind the rows, so it takes those with the most.
  std::ranges::stable_sort(kept, {}, [](const FeedForward& part) { return part.in.rows; });
  // Of many, each gets one, so that its rate stays known.
  const size_t least = kept.size() >= 8 ? 1 : 0, most = kept.size() - least;
  while (kept.size() > least && (kept.size() > most || link + link_seconds(kept.back()) < processor)) {
    link += link_seconds(kept.back());
    processor -= processor_seconds(kept.back());
    sent.push_back(kept.back());
    kept.pop_back();
  }
}

void ProductSharer::StartOnDevice(std::span<const Product> products, Orientation orientation) {
  std::vector<Product> resident, sent;
  for (const Product& each : products) (each.weights.on_device ? resident : sent).push_back(each);
  device_.Multiply(resident, orientation);
  conveyor_.Start(sent, orientation);
}

void ProductSharer::RunBoth(const HostCopies& copies, const std::function<void()>& start,
                            const std::function<void()>& compute) {
  // This mark is also past the last call's outputs, whose memory is about to be used again.
  Mark fetched;
  if (!copies.inputs.empty()) {
    device_.Copy(copies.inputs);
    fetched = device_.MarkWork();
  }
  start();
  if (fetched) {
    fetched->Wait();
    compute();
    device_.Copy(copies.outputs);
  }
  const Conveyor::Trip trip = conveyor_.Finish();
  link_rate_.Note(static_cast<double>(trip.bytes), trip.link_seconds);
  traffic_.sent += trip.bytes;
}

void ProductSharer::Multiply(std::span<const Product> products, Orientation orientation) {
  const bool plain = orientation == Orientation::kPlain;
  Division<Product> division = Divide(products);
  // A transposed product cannot be cut between its rows.
  if (plain) Balance(division);
  std::vector<Product>& kept = division.for_processor;
  HostCopies copies(host_);
  copies.StandIn(kept);
  const auto compute = [&] {
    const Stopwatch watch;
    plain ? processor_->Multiply(kept) : processor_->MultiplyTransposed(kept);
    if (plain) ProcessorRate(kept[0].weights, kept[0].in).Note(HostBytes(kept), watch.seconds());
    traffic_.on_processor += static_cast<uint64_t>(HostBytes(kept));
  };
  RunBoth(copies, [&] { StartOnDevice(division.for_device, orientation); }, compute);
}

void ProductSharer::FeedForwards(const FeedForwardArgs& args) {
  Division<FeedForward> division = Divide(args.parts);
  Balance(division);
  std::vector<FeedForward>& kept = division.for_processor;
  HostCopies copies(host_);
  copies.StandIn(kept);
  const size_t host_rows = RowsOf(kept), device_rows = RowsOf(division.for_device);
  const FeedForwardArgs on_host = {kept, args.caps, copies.Take(host_rows, args.gate.cols),
                                   copies.Take(host_rows, args.up.cols)};
  const FeedForwardArgs on_device = {division.for_device, args.caps, args.gate.Rows(0, device_rows),
                                     args.up.Rows(0, device_rows)};
  const auto start = [&] {
    StartOnDevice(on_device.Widenings(), Orientation::kPlain);
    device_.Situ(on_device.gate, on_device.up, args.caps);
    StartOnDevice(on_device.Narrowings(), Orientation::kPlain);
  };
  const auto compute = [&] {
    const Stopwatch watch;
    processor_->FeedForwards(on_host);
    ProcessorRate(kept.back().gate, kept.back().in).Note(HostBytes(kept), watch.seconds());
    traffic_.on_processor += static_cast<uint64_t>(HostBytes(kept));
  };
  RunBoth(copies, start, compute);
}

}  // namespace sluice
