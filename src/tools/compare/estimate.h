// A mean over a text's tokens, with its confidence interval.
#pragma once

#include <optional>
#include <span>

namespace sluice {

struct Estimate {
  double mean = 0;
  // Half the width of the 95 % interval. Absent if there are too few values.
  std::optional<double> margin;
};

// Neighbouring tokens are not independent, so the interval comes from the means of up to 30 batches
// of consecutive values.
Estimate EstimateMean(std::span<const double> values);

}  // namespace sluice
