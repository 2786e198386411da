// Estimates a drive's current speed from its recent reads, and from that when it will have finished
// the reads that it was given.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace sluice {

// Times are in seconds. Begin and End report the start and the end of each read.
class ThroughputEstimate {
 public:
  void Begin(uint64_t bytes, double now) {
    if (reads_++ == 0) since_ = now;
    bytes_under_way_ += bytes;
  }

  // A read that failed says nothing of the rate.
  void End(uint64_t bytes, bool succeeded, double now) {
    --reads_;
    bytes_under_way_ -= bytes;
    busy_seconds_ += now - since_;
    if (succeeded) {
      const double kept = std::exp((measured_at_ - now) / kMemorySeconds);
      recent_bytes_ = kept * recent_bytes_ + static_cast<double>(bytes);
      recent_seconds_ = kept * recent_seconds_ + (now - since_) + kMinSeconds;
      measured_at_ = now;
    }
    since_ = now;
  }

  size_t reads() const { return reads_; }
  double busy_seconds(double now) const { return busy_seconds_ + (reads_ == 0 ? 0 : now - since_); }
  double idle_seconds(double now) const { return reads_ == 0 ? now - since_ : 0; }
  double SecondsFor(uint64_t bytes) const {
    return static_cast<double>(bytes) * recent_seconds_ / recent_bytes_;
  }
  double seconds_under_way() const { return SecondsFor(bytes_under_way_); }
  // The seconds until the reads under way should end. A drive that is late is expected to be as
  // late again.
  double Backlog(double now) const {
    return reads_ == 0 ? 0 : std::abs(seconds_under_way() - (now - since_));
  }

 private:
  // The time constant with which old reads are forgotten.
  static constexpr double kMemorySeconds = 0.7;
  static constexpr double kMinSeconds = 1e-7;

  size_t reads_ = 0;
  uint64_t bytes_under_way_ = 0;
  double since_ = 0;  // When the last read ended, or the idle drive was given one.
  double busy_seconds_ = 0;
  double measured_at_ = 0;
  // The estimate starts at 1 GB/s, until the first real read outweighs that.
  double recent_bytes_ = 1e5;
  double recent_seconds_ = 1e-4;
};

}  // namespace sluice
