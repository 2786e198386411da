#include "backend/product_sharer.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"

namespace sluice {
namespace {

size_t FloatsOf(const Tensor& tensor) { return tensor.rows * tensor.cols; }

double WeightBytes(std::span<const Product> products) {
  double bytes = 0;
  for (const Product& each : products) bytes += static_cast<double>(Cargo::Bytes(each.weights));
  return bytes;
}

}  // namespace

void ProductSharer::Rate::Note(uint64_t more_bytes, double more_seconds) {
  constexpr double kMemorySeconds = 0.05;
  const double kept = std::exp(-more_seconds / kMemorySeconds);
  bytes = kept * bytes + static_cast<double>(more_bytes);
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

ProductSharer::Division ProductSharer::Divide(std::span<const Product> products,
                                              Orientation orientation) {
  const bool plain = orientation == Orientation::kPlain;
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
  // A transposed product cannot be cut between its rows.
  if (plain && !division.kept.empty()) Balance(division);
  return division;
}

// Moves rows from the processor to the link, until both would finish together.
void ProductSharer::Balance(Division& division) {
  const double link = link_rate_.bytes_per_second();
  const double processor = ProcessorRate(division.kept.front()).bytes_per_second();
  // Each keeps a little, so that its rate stays known.
  const double share = std::clamp(link / (link + processor), 0.05, 0.95);
  const double sent = WeightBytes(division.sent);
  double owed = share * (sent + WeightBytes(division.kept)) - sent;
  for (Product& product : division.kept) {
    const auto bytes = static_cast<double>(Cargo::Bytes(product.weights));
    const double moved = std::min(owed, bytes);
    const size_t all = product.weights.rows;
    const auto rows = static_cast<size_t>(std::max(moved, 0.0) / bytes * static_cast<double>(all));
    if (rows == 0 || moved < static_cast<double>(options_.least_sent_bytes)) continue;
    division.sent.push_back(product.Outputs(0, rows));
    product = product.Outputs(rows, all - rows);
    owed -= moved;
  }
  std::erase_if(division.kept, [](const Product& product) { return product.weights.rows == 0; });
}

ProductSharer::HostWork ProductSharer::OnHost(std::span<const Product> products) const {
  HostWork work = {.bytes = static_cast<uint64_t>(WeightBytes(products))};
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

void ProductSharer::MultiplyOnProcessor(const HostWork& work, Orientation orientation) {
  const Stopwatch watch;
  if (orientation == Orientation::kPlain) {
    processor_->Multiply(work.products);
    ProcessorRate(work.products.front()).Note(work.bytes, watch.seconds());
  } else {
    processor_->MultiplyTransposed(work.products);
  }
  traffic_.on_processor += work.bytes;
}

void ProductSharer::Multiply(std::span<const Product> products, Orientation orientation) {
  const Division division = Divide(products, orientation);
  const HostWork work = OnHost(division.kept);
  // This mark is also past the last call's outputs, whose memory is about to be used again.
  Mark fetched;
  if (!work.products.empty()) {
    device_.Copy(work.inputs);
    fetched = device_.MarkWork();
  }
  device_.Multiply(division.resident, orientation);
  conveyor_.Start(division.sent, orientation);
  if (fetched) {
    fetched->Wait();
    MultiplyOnProcessor(work, orientation);
    device_.Copy(work.outputs);
  }
  const Conveyor::Trip trip = conveyor_.Finish();
  link_rate_.Note(trip.bytes, trip.link_seconds);
  traffic_.sent += trip.bytes;
}

}  // namespace sluice
