#include "tools/compare/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sluice {
namespace {

double MeanOf(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// The 97.5 % quantile of Student's t distribution. The error is within 1 % from three degrees of
// freedom on.
double StudentFactor(double degrees) {
  return 1.96 + (2.372 + (2.822 + 2.556 / degrees) / degrees) / degrees;
}

}  // namespace

Estimate EstimateMean(std::span<const double> values) {
  constexpr size_t kMinBatchValues = 16, kMinBatches = 4, kMaxBatches = 30;
  Estimate estimate = {MeanOf(values)};
  const size_t count = std::min(values.size() / kMinBatchValues, kMaxBatches);
  if (count < kMinBatches) return estimate;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    const size_t first = values.size() * i / count, end = values.size() * (i + 1) / count;
    squares += std::pow(MeanOf(values.subspan(first, end - first)) - estimate.mean, 2);
  }
  const auto degrees = static_cast<double>(count - 1);
  estimate.margin =
      StudentFactor(degrees) * std::sqrt(squares / degrees / static_cast<double>(count));
  return estimate;
}

}  // namespace sluice
