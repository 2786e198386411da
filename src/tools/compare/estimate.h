#pragma once

#include <optional>
#include <span>

namespace sluice {

struct Estimate {
  double mean = 0;
  std::optional<double> margin;  // Half the 95 % interval. Absent if the values are too few.
};

// Neighbouring tokens are not independent, so the interval comes from the means of up to 30
// stretches.
Estimate EstimateMean(std::span<const double> values);

}  // namespace sluice
