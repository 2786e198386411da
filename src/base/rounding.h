// Integer division and rounding to a multiple of `unit`, which must not be 0.
#pragma once

#include <cstddef>

namespace sluice {

constexpr size_t DivideUp(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t RoundUp(size_t value, size_t unit) { return DivideUp(value, unit) * unit; }
constexpr size_t RoundDown(size_t value, size_t unit) { return value / unit * unit; }

}  // namespace sluice
