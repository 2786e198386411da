#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace sluice {

struct BlockSizes {
  size_t published = 0;
  size_t resident = 0;
  size_t streamed = 0;
  bool elsewhere = false;  // It is neither.

  bool operator==(const BlockSizes&) const = default;
};

// Which of the spine's blocks stay in memory. The others are read once in every pass.
struct SpinePlan {
  std::vector<bool> resident;
  std::vector<bool> streamed;
  size_t resident_bytes = 0;
  size_t streamed_bytes = 0;
  size_t elsewhere_bytes = 0;
  size_t largest_streamed_bytes = 0;
  size_t transit_bytes = 0;  // For those on their way or in use.

  size_t memory_bytes() const { return resident_bytes + transit_bytes; }
  size_t pass_bytes() const { return resident_bytes + streamed_bytes + elsewhere_bytes; }
  double streamed_part() const {
    return static_cast<double>(streamed_bytes) / static_cast<double>(pass_bytes());
  }
};

// `sizes` are in the order of use. `allowance_bytes` must hold the largest that may stream.
SpinePlan PlanSpine(std::span<const BlockSizes> sizes, size_t allowance_bytes);

}  // namespace sluice
