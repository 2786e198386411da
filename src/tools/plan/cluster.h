// Predicts how long a layer's routed experts take under expert parallelism, where the layer waits
// for its slowest rank.
#pragma once

#include <cmath>
#include <cstddef>

namespace sluice::plan {

// The combined time of two activities that take `a` and `b` alone. They overlap within each layer,
// and so delay each other most where they are about equal.
inline double Overlapped(double a, double b) {
  return std::pow(std::pow(a, 4) + std::pow(b, 4), 0.25);
}

// One token in one layer, whose experts are divided evenly among identical machines. Rank 0 is the
// coordinator. Times are in seconds.
struct ParallelLayer {
  size_t ranks = 1;
  size_t top_k = 0;
  double coordinator_hit_rate = 0, worker_hit_rate = 0;
  // The times to read one expert and to compute it. Its checksum takes as long as computing it.
  double read = 0, compute = 0;
  // The coordinator's time for the shared experts, before the workers get their inputs.
  double shared_experts = 0;
  double send = 0;  // The time to send one row over the network.
};

struct SlowestRank {
  double seconds = 0;               // The time from the routing to the last result.
  double reading = 0, sending = 0;  // The longest time on any rank's drives, and on the network.
};

// Returns the mean over seeded random assignments of a token's experts to the ranks.
SlowestRank WaitForSlowest(const ParallelLayer& layer);

}  // namespace sluice::plan
