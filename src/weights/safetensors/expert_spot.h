// How expert parallelism divides a layer's experts. Each expert has a spot from 0 to 999, and each
// rank a range of spots. Experts with neighbouring numbers lie far apart, so any few of them keep
// all ranks busy. Partial downloads depend on the spots, which must therefore never change.
#pragma once

#include <cstdint>
#include <string>

#include <fmt/format.h>

namespace sluice {

inline constexpr uint32_t kSpots = 1000;

constexpr uint32_t SpotOf(uint32_t expert) {
  const uint32_t golden_turns = expert * 0x9e3779b9;
  return static_cast<uint32_t>(uint64_t{golden_turns} * kSpots >> 32);
}

struct SpotRange {
  uint32_t begin = 0;
  uint32_t end = kSpots;

  bool Has(uint32_t expert) const { return begin <= SpotOf(expert) && SpotOf(expert) < end; }
  // The range in per cent, as users give it: "0-33.3".
  std::string Text() const {
    return fmt::format("{:g}-{:g}", begin * 100.0 / kSpots, end * 100.0 / kSpots);
  }
  bool operator==(const SpotRange&) const = default;
};

}  // namespace sluice
