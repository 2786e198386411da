#pragma once

#include <cmath>
#include <cstddef>

namespace sluice::plan {

// Two things that run at once, a layer at a time, and hold each other up where they are about
// equal.
inline double Together(double a, double b) {
  return std::pow(std::pow(a, 4) + std::pow(b, 4), 0.25);
}

// One token in one layer, whose experts are divided evenly among like machines. Times are seconds.
struct PooledLayer {
  size_t ranks = 1;
  size_t top_k = 0;
  double first_hit_rate = 0, other_hit_rate = 0;
  double read = 0, multiply = 0;  // One expert. Checking it takes as long as multiplying it.
  double meanwhile = 0;           // The shared experts, before the others get their inputs.
  double send = 0;                // One row.
};

struct SlowestRank {
  double seconds = 0;  // From the routing to the last result.
  double reading = 0, sending = 0;
};

// The mean over seeded draws of how a token's experts fall.
SlowestRank WaitForSlowest(const PooledLayer& layer);

}  // namespace sluice::plan
