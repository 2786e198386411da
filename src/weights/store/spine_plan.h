// Decides which of the spine's blocks stay resident in a given amount of memory. The others are
// streamed, which means read once in every pass. The host and the GPU plan by the same rule.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace sluice {

// The bytes that one block takes in each of its forms.
struct BlockSizes {
  size_t published = 0;    // As it lies in the shards.
  size_t resident = 0;     // If it stays in memory.
  size_t streamed = 0;     // If it is read for each pass.
  bool elsewhere = false;  // The block is the GPU's, so it is neither resident nor streamed here.

  bool operator==(const BlockSizes&) const = default;
};

// The two vectors have an element for each block.
struct SpinePlan {
  std::vector<bool> resident;
  std::vector<bool> streamed;
  size_t resident_bytes = 0;
  size_t streamed_bytes = 0;
  size_t elsewhere_bytes = 0;
  size_t largest_streamed_bytes = 0;
  size_t buffer_bytes = 0;  // The memory for streamed blocks that are being read or used.

  size_t memory_bytes() const { return resident_bytes + buffer_bytes; }
  size_t pass_bytes() const { return resident_bytes + streamed_bytes + elsewhere_bytes; }
  double streamed_part() const {
    return static_cast<double>(streamed_bytes) / static_cast<double>(pass_bytes());
  }
};

// `sizes` are in the order of use. `allowance_bytes` must hold the largest block that may stream.
SpinePlan PlanSpine(std::span<const BlockSizes> sizes, size_t allowance_bytes);

}  // namespace sluice
