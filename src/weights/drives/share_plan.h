#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "weights/drives/share_map.h"

// How much of what each drive should hold.
namespace sluice {

struct PlannedDrive {
  double bytes_per_second = 0;
  double room_bytes = 0;  // For shares.
};

// The experts of one file, or its part of the spine.
struct Load {
  size_t home = 0;  // The drive that has all of it.
  Use use = Use::kExpert;
  double bytes = 0;
  double bytes_per_token = 0;
};

// For each load, an arc for each drive.
using SharePlan = std::vector<std::vector<Arc>>;

// Room goes to the spine first: a token reads all of it, but only one expert in 56.
SharePlan PlanShares(std::span<const PlannedDrive> drives, std::span<const Load> loads);

// What a token's reads would take. Layers are read one after another, so their times add up.
double SecondsPerToken(std::span<const PlannedDrive> drives, std::span<const Load> loads,
                       const SharePlan& plan);

}  // namespace sluice
