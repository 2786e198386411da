// Runs a discrete GPU's matmuls, wherever their weights are. Weights in the host's memory are split
// between an upload over PCIe and the CPU, which work at once, in the ratio of their measured
// rates. Float32 matmuls have the same bits either way. Rounded ones, and those of many rows, all
// run on the GPU.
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
  // The CPU multiplies fewer bytes of weights than this sooner than they could be uploaded.
  size_t min_sent_bytes = 500'000;
  // The size of the host buffer for the inputs and outputs of the CPU's matmuls.
  size_t host_floats = 4'000'000;
  // The CPU begins this much later than the uploads, since its inputs must come from the device.
  double hand_over_seconds = 60e-6;
  // Without the CPU's bits, a result would depend on how it was split. Then all weights are sent.
  bool gpu_has_cpu_bits = true;
};

class HybridMatMul {
 public:
  // `cpu` is a back end on the host's memory.
  HybridMatMul(Device& device, std::unique_ptr<Backend> cpu, const HybridOptions& options);

  const Backend& cpu() const { return *cpu_; }
  const WeightTraffic& traffic() const { return traffic_; }

  void MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation);
  // Uploads go on while the gated linear unit waits for the CPU's part of its inputs.
  void FeedForwards(const FeedForwardArgs& args);

 private:
  // A throughput, averaged over the last few hundredths of a second of work.
  struct Rate {
    double bytes = 3e6;
    double seconds = 1e-4;

    double bytes_per_second() const { return bytes / seconds; }
    void Note(double more_bytes, double more_seconds);
  };
  // One call's matmuls by where they run: `resident` weights are on the GPU already, `sent` ones
  // are uploaded to it, and `kept` ones stay with the CPU.
  struct Division {
    std::vector<MatMulArgs> resident, sent, kept;
  };
  // The CPU's matmuls, and the copies that bring their inputs and return their outputs.
  struct HostWork {
    std::vector<MatMulArgs> matmuls;
    std::vector<TensorCopy> inputs, outputs;
  };

  Rate& CpuRate(const MatMulArgs& like);
  // Gives the CPU every matmul that it may take. SendUpTo then moves some back.
  Division Divide(std::span<const MatMulArgs> matmuls) const;
  // Returns how many of `bytes`, of weights like those in `division`, to upload so that PCIe and
  // the CPU finish together.
  double PcieBytes(const Division& division, double bytes);
  // Moves weight rows from the CPU to the upload, until `bytes` are uploaded in all.
  void SendUpTo(double bytes, Division& division) const;
  HostWork OnHost(std::span<const MatMulArgs> matmuls) const;
  // Runs all of `division`, whose uploads the staging ring has loaded. The ring gets `next` before
  // the CPU begins, so that PCIe does not idle.
  void Run(const Division& division, Orientation orientation,
           std::span<const MatMulArgs> next = {});
  // Runs the whole MLPs on the CPU, which saves a round trip to the GPU for the gated linear unit.
  // Returns false, with nothing done, if the host buffer is too small.
  bool TryOnCpu(const FeedForwardArgs& args);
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
