#include "model/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sluice {

Rotary::Rotary(const RopeConfig& yarn, size_t width) : frequencies_(width / 2) {
  const auto channels = static_cast<double>(width);
  // The pair that turns so many times within the original context.
  const auto pair_of = [&](double turns) {
    const double span = static_cast<double>(yarn.original_positions) / (2 * std::numbers::pi);
    return channels * std::log(span / turns) / (2 * std::log(yarn.theta));
  };
  const double first = std::max(std::floor(pair_of(yarn.beta_fast)), 0.0);
  const double last = std::min(std::ceil(pair_of(yarn.beta_slow)), channels - 1);
  for (size_t i = 0; i < frequencies_.size(); ++i) {
    const auto pair = static_cast<double>(i);
    const double ramp = std::clamp((pair - first) / std::max(last - first, 1e-3), 0.0, 1.0);
    frequencies_[i] = static_cast<float>(std::pow(yarn.theta, -2 * pair / channels) *
                                         (1 - ramp + ramp / yarn.factor));
  }
  const auto warmth = [&](double scale) { return 1 + 0.1 * scale * std::log(yarn.factor); };
  amplitude_ = static_cast<float>(warmth(yarn.mscale) / warmth(yarn.mscale_all_dim));
  score_factor_ = static_cast<float>(std::pow(warmth(yarn.mscale_all_dim), 2));
}

void Rotary::AddTurns(size_t position, size_t rows, std::vector<float>& turns) const {
  for (size_t at = position; at < position + rows; ++at) {
    for (const double frequency : frequencies_) {
      const double angle = static_cast<double>(at) * frequency;
      turns.push_back(static_cast<float>(amplitude_ * std::cos(angle)));
      turns.push_back(static_cast<float>(amplitude_ * std::sin(angle)));
    }
  }
}

}  // namespace sluice
