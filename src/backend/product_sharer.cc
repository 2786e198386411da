#include "backend/product_sharer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/stopwatch.h"

namespace sluice {
namespace {

// The processor begins so much later than the link: its inputs must come from the device.
constexpr double kHandOverSeconds = 60e-6;

size_t FloatsOf(const Tensor& tensor) { return tensor.rows * tensor.cols; }

double WeightBytes(std::span<const Product> products) {
  double bytes = 0;
  for (const Product& each : products) bytes += static_cast<double>(Cargo::Bytes(each.weights));
  return bytes;
}

}  // namespace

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

ProductSharer::Rate& ProductSharer::ProcessorRate(const Product& like) {
  return processor_rates_[{like.weights.format, like.in.rows}];
}

ProductSharer::Division ProductSharer::Divide(std::span<const Product> products) const {
  Division division;
  size_t floats = 0;
  for (const Product& product : products) {
    const size_t with_it = floats + FloatsOf(product.in) + FloatsOf(product.out);
    if (product.weights.on_device) {
      division.resident.push_back(product);
    } else if (product.precision != Precision::kFloat32 || product.in.rows > kFewRows ||
               with_it > host_.cols) {
      division.sent.push_back(product);
    } else {
      division.kept.push_back(product);
      floats = with_it;
    }
  }
  // The link does not mind the rows, so it takes first those with the most.
  std::ranges::stable_sort(division.kept, std::greater(),
                           [](const Product& each) { return each.in.rows; });
  return division;
}

double ProductSharer::LinkBytes(const Division& division, double bytes) {
  if (division.kept.empty()) return bytes;
  const double link = link_rate_.bytes_per_second();
  const double processor = ProcessorRate(division.kept.back()).bytes_per_second();
  const double even = (bytes + processor * kHandOverSeconds) * link / (link + processor);
  // Each keeps a little, so that its rate stays known.
  return std::clamp(even, 0.05 * bytes, 0.95 * bytes);
}

void ProductSharer::SendUpTo(double bytes, Division& division) const {
  double owed = bytes - WeightBytes(division.sent);
  for (Product& product : division.kept) {
    const auto own = static_cast<double>(Cargo::Bytes(product.weights));
    const double moved = std::clamp(owed, 0.0, own);
    const size_t all = product.weights.rows;
    if (moved <= static_cast<double>(options_.least_sent_bytes)) continue;
    const auto rows = static_cast<size_t>(std::ceil(moved / own * static_cast<double>(all)));
    division.sent.push_back(product.Outputs(0, rows));
    product = product.Outputs(rows, all - rows);
    owed -= moved;
  }
  std::erase_if(division.kept, [](const Product& product) { return product.weights.rows == 0; });
}

ProductSharer::HostWork ProductSharer::OnHost(std::span<const Product> products) const {
  HostWork work;
  size_t used = 0;
  const auto take = [&](const Tensor& like) {
    used += FloatsOf(like);
    return Tensor{host_.Cols(used - FloatsOf(like), FloatsOf(like)).data, like.rows, like.cols,
                  like.cols};
  };
  for (const Product& product : products) {
    if (work.inputs.empty() || work.inputs.back().from != product.in) {
      work.inputs.push_back({product.in, take(product.in)});
    }
    work.outputs.push_back({take(product.out), product.out});
    work.products.push_back({product.weights, work.inputs.back().to, work.outputs.back().from});
  }
  return work;
}

void ProductSharer::Run(const Division& division, Orientation orientation,
                        std::span<const Product> next) {
  const HostWork work = OnHost(division.kept);
  device_.Copy(work.inputs);
  // This mark is also past the last call's outputs, whose memory is about to be used again.
  const Mark fetched = work.products.empty() ? nullptr : device_.MarkWork();
  device_.Multiply(division.resident, orientation);
  conveyor_.Multiply();
  conveyor_.Load(next, orientation);
  if (!fetched) return;

  fetched->Wait();
  const double bytes = WeightBytes(work.products);
  const Stopwatch watch;
  if (orientation == Orientation::kPlain) {
    processor_->Multiply(work.products);
    ProcessorRate(work.products.back()).Note(bytes, watch.seconds());
  } else {
    processor_->MultiplyTransposed(work.products);
  }
  traffic_.on_processor += static_cast<uint64_t>(bytes);
  device_.Copy(work.outputs);
}

void ProductSharer::AwaitLink() {
  const Conveyor::Trip trip = conveyor_.Finish();
  link_rate_.Note(static_cast<double>(trip.bytes), trip.link_seconds);
  traffic_.sent += trip.bytes;
}

void ProductSharer::Multiply(std::span<const Product> products, Orientation orientation) {
  Division division = Divide(products);
  // A transposed product cannot be cut between its rows.
  if (orientation == Orientation::kPlain) {
    SendUpTo(LinkBytes(division, WeightBytes(division.sent) + WeightBytes(division.kept)),
             division);
  }
  conveyor_.Load(division.sent, orientation);
  Run(division, orientation);
  AwaitLink();
}

void ProductSharer::FeedForwards(const FeedForwardArgs& args) {
  Division first = Divide(args.Widenings()), second = Divide(args.Narrowings());
  const double first_bytes = WeightBytes(first.sent) + WeightBytes(first.kept);
  const double second_bytes = WeightBytes(second.sent) + WeightBytes(second.kept);
  // The link's share goes first to the second products, as far as they can be sent early: at best
  // the processor is handed work only once.
  const double early = std::min(second_bytes, static_cast<double>(conveyor_.capacity_bytes()));
  const double link_bytes = LinkBytes(first, first_bytes + second_bytes);
  SendUpTo(LinkBytes(first, first_bytes + early) - early, first);
  const bool all_early = early == second_bytes && link_bytes >= early;
  SendUpTo(all_early ? HUGE_VAL : link_bytes - WeightBytes(first.sent), second);

  conveyor_.Load(first.sent, Orientation::kPlain);
  Run(first, Orientation::kPlain, second.sent);
  device_.Situ(args.gate, args.up, args.caps);
  Run(second, Orientation::kPlain);
  AwaitLink();
}

}  // namespace sluice
