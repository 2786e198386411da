#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "backend/memory.h"

namespace sluice {

// Memory for blocks that pass through, used again and again: fresh pages would have to be zeroed.
class SpareMemory {
 public:
  explicit SpareMemory(BackendMemory& memory) : memory_(memory) {}

  // Forgets all that it has lent or kept.
  void Reset(size_t allowance_bytes, size_t largest_bytes);

  // Empty if that would pass the allowance. Only an urgent caller gets spares freed to make room,
  // or waits for the back end to be done with one.
  std::optional<Pages> Take(size_t bytes, bool urgent);
  // `memory` may be empty, if it was lost.
  void Return(size_t lent_bytes, Pages memory);

 private:
  BackendMemory& memory_;
  size_t allowance_bytes_ = 0;
  size_t largest_bytes_ = 0;
  size_t lent_bytes_ = 0;
  std::vector<FencedPages> spares_;  // By size.
};

}  // namespace sluice
