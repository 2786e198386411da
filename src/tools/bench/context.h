// A long context for a benchmark, without the hours that computing it could take.
#pragma once

#include <cstddef>

#include "engine/engine.h"

namespace sluice {

// The state of a sequence, filled with random numbers. It lies in the host's
// memory and counts against the budget, as a prefix in the prefix cache does.
class RandomContext {
 public:
  // Throws kMemory if the budget has no room.
  RandomContext(Engine& engine, size_t positions);

  const Snapshot& snapshot() const { return snapshot_; }

 private:
  MemoryBudget::Claim claim_;
  StateMemory states_;
  Snapshot snapshot_;
};

}  // namespace sluice
