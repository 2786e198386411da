#include "model/layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sluice {

namespace {

// Returns how far a pair's frequency is scaled, from 0 (not at all) to 1 (by the whole factor).
double Ramp(const RopeConfig& rope, double channels, double pair, double frequency) {
  const double span = static_cast<double>(rope.original_positions) / (2 * std::numbers::pi);
  const auto between = [](double x, double from, double to) {
    return std::clamp((x - from) / std::max(to - from, 1e-3), 0.0, 1.0);
  };
  if (rope.stretch == RopeConfig::Stretch::kNone) return 0;
  if (rope.stretch == RopeConfig::Stretch::kByWavelength)
    return 1 - between(span * frequency, rope.beta_slow, rope.beta_fast);
  // Gives the pair that rotates `rotations` times within the original context.
  const auto pair_of = [&](double rotations) {
    return channels * std::log(span / rotations) / (2 * std::log(rope.theta));
  };
  return between(pair, std::max(std::floor(pair_of(rope.beta_fast)), 0.0),
                 std::min(std::ceil(pair_of(rope.beta_slow)), channels - 1));
}

}  // namespace

RopeTable::RopeTable(const RopeConfig& rope, size_t width) : frequencies_(width / 2) {
  const auto channels = static_cast<double>(width);
  for (size_t i = 0; i < frequencies_.size(); ++i) {
    const auto pair = static_cast<double>(i);
    const double frequency = std::pow(rope.theta, -2 * pair / channels);
    const double ramp = Ramp(rope, channels, pair, frequency);
    frequencies_[i] = static_cast<float>(frequency * (1 - ramp + ramp / rope.factor));
  }
  const auto yarn_scale = [&](double scale) { return 1 + 0.1 * scale * std::log(rope.factor); };
  amplitude_ = static_cast<float>(yarn_scale(rope.mscale) / yarn_scale(rope.mscale_all_dim));
  score_factor_ = static_cast<float>(std::pow(yarn_scale(rope.mscale_all_dim), 2));
}

void RopeTable::AppendCosSin(size_t position, size_t rows, std::vector<float>& cos_sin) const {
  for (size_t at = position; at < position + rows; ++at) {
    for (const double frequency : frequencies_) {
      const double angle = static_cast<double>(at) * frequency;
      cos_sin.push_back(static_cast<float>(amplitude_ * std::cos(angle)));
      cos_sin.push_back(static_cast<float>(amplitude_ * std::sin(angle)));
    }
  }
}

Tensor RopeTable::OfRows(const Tile& tile, bool inverse) const {
  std::vector<float> floats;
  for (const Run& run : tile.runs) AppendCosSin(run.position, run.rows, floats);
  for (size_t sine = 1; inverse && sine < floats.size(); sine += 2) floats[sine] = -floats[sine];
  return tile.scratch.Upload(floats, tile.rows);
}

Tensor RopeTable::OfGroups(const Tile& tile, const Run& run, size_t period) const {
  std::vector<float> floats;
  const size_t first = run.position / period, end = run.end_position() / period;
  for (size_t group = first; group < end; ++group) AppendCosSin(group * period, 1, floats);
  return tile.scratch.Upload(floats, end - first);
}

}  // namespace sluice
