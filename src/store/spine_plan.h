#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace sluice {

// Which of the spine's blocks stay in memory. The others pass through a ring once in every pass.
struct SpinePlan {
  std::vector<bool> resident;
  size_t resident_bytes = 0;
  size_t streamed_bytes = 0;
  size_t ring_bytes = 0;

  size_t memory_bytes() const { return resident_bytes + ring_bytes; }
};

// `sizes` are in the order of use. `allowance_bytes` must hold the largest.
SpinePlan PlanSpine(std::span<const size_t> sizes, size_t allowance_bytes);

}  // namespace sluice
