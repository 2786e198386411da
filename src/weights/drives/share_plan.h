// Plans the shares for `sluice place`: how much of each file each drive should hold, so that all
// drives finish a read together.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "weights/drives/share_map.h"

namespace sluice {

struct PlannedDrive {
  double bytes_per_second = 0;
  double room_bytes = 0;  // The space that shares may take.
};

// The experts of one file, or its part of the spine.
struct Load {
  size_t home = 0;  // The index of the drive that has the original.
  Use use = Use::kExpert;
  double bytes = 0;
  double bytes_per_token = 0;
};

// For each load, an arc for each drive.
using SharePlan = std::vector<std::vector<Arc>>;

// Gives each drive a part of each load in proportion to its speed, as far as its room allows. Room
// goes to the spine first: a token reads all of it, but only one of K3's experts in 56.
SharePlan PlanShares(std::span<const PlannedDrive> drives, std::span<const Load> loads);

// How long a token's reads would take under `plan`. Layers are read one after another, so the times
// of the loads add up.
double SecondsPerToken(std::span<const PlannedDrive> drives, std::span<const Load> loads,
                       const SharePlan& plan);

}  // namespace sluice
