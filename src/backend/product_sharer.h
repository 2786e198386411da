#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backend/conveyor.h"
#include "backend/device.h"

namespace sluice {

struct SharerOptions {
  size_t conveyor_bytes = 0;
  // Less than this is multiplied sooner than sent.
  size_t least_sent_bytes = 500'000;
  // For the inputs and outputs of what the processor multiplies.
  size_t host_floats = 4'000'000;
};

// A device's products, wherever their weights are. Those in the host's memory are either sent over
// the link or multiplied by the processor, both at once, in the ratio of their measured rates.
// Float32 products have the same bits either way; others, and those of many rows, are all sent.
class ProductSharer {
 public:
  // `processor` is a back end on the host's memory.
  ProductSharer(Device& device, std::unique_ptr<Backend> processor, const SharerOptions& options);

  const Backend& processor() const { return *processor_; }
  const WeightTraffic& traffic() const { return traffic_; }

  void Multiply(std::span<const Product> products, Orientation orientation);
  // The link works on while situ waits for the processor.
  void FeedForwards(const FeedForwardArgs& args);

 private:
  // Over the last few hundredths of a second of work.
  struct Rate {
    double bytes = 3e6;
    double seconds = 1e-4;

    double bytes_per_second() const { return bytes / seconds; }
    void Note(double more_bytes, double more_seconds);
  };
  struct Division {
    std::vector<Product> resident, sent, kept;
  };
  // The processor's products, on copies of their tensors.
  struct HostWork {
    std::vector<Product> products;
    std::vector<TensorCopy> inputs, outputs;
  };

  Rate& ProcessorRate(const Product& like);
  // The processor keeps all that it can do.
  Division Divide(std::span<const Product> products) const;
  // How many of `bytes` like the division's to send, so that both sides finish together.
  double LinkBytes(const Division& division, double bytes);
  // Takes rows from the processor until so many bytes are sent in all.
  void SendUpTo(double bytes, Division& division) const;
  HostWork OnHost(std::span<const Product> products) const;
  // The conveyor has the division's loaded, and gets `next` before the processor begins.
  void Run(const Division& division, Orientation orientation, std::span<const Product> next = {});
  void AwaitLink();

  Device& device_;
  std::unique_ptr<Backend> processor_;
  SharerOptions options_;
  Conveyor conveyor_;
  Buffer host_;
  Rate link_rate_;
  std::map<std::pair<WeightFormat, size_t>, Rate> processor_rates_;  // By format and rows.
  WeightTraffic traffic_;
};

}  // namespace sluice
