#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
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
  // Whole parts go one way or the other, so that neither side waits for the other in between.
  void FeedForwards(const FeedForwardArgs& args);

 private:
  // Over the last few hundredths of a second of work.
  struct Rate {
    double bytes = 3e6;
    double seconds = 1e-4;

    double bytes_per_second() const { return bytes / seconds; }
    void Note(double more_bytes, double more_seconds);
  };
  template <typename Work>
  struct Division {
    std::vector<Work> for_device, for_processor;
  };
  class HostCopies;

  Rate& ProcessorRate(const Matrix& weights, const Tensor& in);
  // The processor gets all that it can do.
  template <typename Work>
  Division<Work> Divide(std::span<const Work> all) const;
  // These move work to the link, until both would finish together.
  void Balance(Division<Product>& division);
  void Balance(Division<FeedForward>& division);
  void StartOnDevice(std::span<const Product> products, Orientation orientation);
  // `compute` runs on the processor while the device does what `start` has queued.
  void RunBoth(const HostCopies& copies, const std::function<void()>& start,
               const std::function<void()>& compute);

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
