#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/backend.h"
#include "weights/drives/read_scheduler.h"
#include "weights/store/expert_cache.h"

namespace sluice {

// An engine's totals, or their growth between two moments.
struct PhaseStats {
  double seconds = 0;
  double waiting_seconds = 0;  // Of those, with nothing to compute until a read ended.
  size_t passes = 0;           // Only a request counts them: those that it was in.
  double flops = 0;
  uint64_t spine_bytes = 0;  // Read from the drives.
  ExpertTraffic experts;
  WeightTraffic host_weights;
  std::vector<DriveTraffic> drives;

  PhaseStats operator-(const PhaseStats& before) const;
};

}  // namespace sluice
