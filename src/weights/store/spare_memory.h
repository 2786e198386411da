#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "os/pages.h"

namespace sluice {

// Memory for blocks that pass through, used again and again: fresh pages would have to be zeroed.
class SpareMemory {
 public:
  // Forgets all that it has lent or kept.
  void Reset(size_t allowance_bytes, size_t largest_bytes);

  // Empty if that would pass the allowance. Only an urgent taker gets spares freed to make room.
  std::optional<Pages> Take(size_t bytes, bool urgent);
  // `memory` may be empty, if it was lost.
  void Return(size_t lent_bytes, Pages memory);

 private:
  size_t allowance_bytes_ = 0;
  size_t largest_bytes_ = 0;
  size_t lent_bytes_ = 0;
  std::vector<Pages> spares_;  // By size.
};

}  // namespace sluice
