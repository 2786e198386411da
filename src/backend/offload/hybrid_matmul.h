#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backend/offload/device.h"
#include "backend/offload/staging_ring.h"

namespace sluice {

struct HybridOptions {
  size_t staging_bytes = 0;
  // Less than this is multiplied sooner than sent.
  size_t min_sent_bytes = 500'000;
  // For the inputs and outputs of what the processor multiplies.
  size_t host_floats = 4'000'000;
};

// A device's products, wherever their weights are. Those in the host's memory are either sent over
// the link or multiplied by the processor, both at once, in the ratio of their measured rates.
// Float32 products have the same bits either way; others, and those of many rows, are all sent.
class HybridMatMul {
 public:
  // `cpu` is a back end on the host's memory.
  HybridMatMul(Device& device, std::unique_ptr<Backend> cpu, const HybridOptions& options);

  const Backend& cpu() const { return *cpu_; }
  const WeightTraffic& traffic() const { return traffic_; }

  void MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation);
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
    std::vector<MatMulArgs> resident, sent, kept;
  };
  // The processor's products, on copies of their tensors.
  struct HostWork {
    std::vector<MatMulArgs> matmuls;
    std::vector<TensorCopy> inputs, outputs;
  };

  Rate& CpuRate(const MatMulArgs& like);
  // The processor keeps all that it can do.
  Division Divide(std::span<const MatMulArgs> matmuls) const;
  // How many of `bytes` like the division's to send, so that both sides finish together.
  double PcieBytes(const Division& division, double bytes);
  // Takes rows from the processor until so many bytes are sent in all.
  void SendUpTo(double bytes, Division& division) const;
  HostWork OnHost(std::span<const MatMulArgs> matmuls) const;
  // The conveyor has the division's loaded, and gets `next` before the processor begins.
  void Run(const Division& division, Orientation orientation,
           std::span<const MatMulArgs> next = {});
  void AwaitUploads();

  Device& device_;
  std::unique_ptr<Backend> cpu_;
  HybridOptions options_;
  StagingRing staging_;
  Buffer host_;
  Rate pcie_rate_;
  std::map<std::pair<WeightFormat, size_t>, Rate> cpu_rates_;  // By format and rows.
  WeightTraffic traffic_;
};

}  // namespace sluice
