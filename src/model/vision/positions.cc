#include "model/vision/positions.h"

#include <algorithm>

#include "model/layers/rope.h"

namespace sluice::vision {
namespace {

// Where place `index` of `count` falls between two of a table's `table` places, along one axis.
struct Between {
  Between(size_t index, size_t count, size_t table) {
    const double at = std::max((static_cast<double>(index) + 0.5) * static_cast<double>(table) /
                                       static_cast<double>(count) -
                                   0.5,
                               0.0);
    low = static_cast<size_t>(at);
    high = std::min(low + 1, table - 1);
    part = static_cast<float>(at - static_cast<double>(low));
  }

  float Mix(float at_low, float at_high) const { return (1 - part) * at_low + part * at_high; }

  size_t low, high;
  float part;
};

}  // namespace

std::vector<float> PositionRows(const VisionConfig& config, std::span<const float> table,
                                ImageSize grid, size_t first, size_t count) {
  std::vector<float> rows;
  rows.reserve(count * config.hidden);
  for (size_t patch = first; patch < first + count; ++patch) {
    const Between y(patch / grid.width, grid.height, config.table.height),
        x(patch % grid.width, grid.width, config.table.width);
    for (size_t i = 0; i < config.hidden; ++i) {
      const auto along = [&](size_t row) {
        const float* values = &table[row * config.table.width * config.hidden + i];
        return x.Mix(values[x.low * config.hidden], values[x.high * config.hidden]);
      };
      rows.push_back(y.Mix(along(y.low), along(y.high)));
    }
  }
  return rows;
}

RopeTable2d::RopeTable2d(size_t head_dim, ImageSize grid)
    : head_dim_(head_dim), grid_width_(grid.width) {
  RopeTable({.theta = 10000, .stretch = RopeConfig::Stretch::kNone}, head_dim / 2)
      .AppendCosSin(0, std::max(grid.width, grid.height), axis_);
}

std::vector<float> RopeTable2d::CosSin(size_t first, size_t count) const {
  const size_t half = head_dim_ / 2;
  std::vector<float> cos_sin;
  cos_sin.reserve(count * head_dim_);
  for (size_t patch = first; patch < first + count; ++patch) {
    const float *x = &axis_[patch % grid_width_ * half], *y = &axis_[patch / grid_width_ * half];
    for (size_t i = 0; i < half; i += 2)
      cos_sin.insert(cos_sin.end(), {x[i], x[i + 1], y[i], y[i + 1]});
  }
  return cos_sin;
}

}  // namespace sluice::vision
