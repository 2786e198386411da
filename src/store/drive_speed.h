#pragma once

#include "store/block.h"
#include "store/expert_cache.h"

namespace sluice {

// Bytes a second that the drives give of experts chosen at random, with nothing else to do, at the
// best of several queue depths. Takes about five seconds. 0 if there are no experts.
double MeasureDriveSpeed(Shards shards, const ExpertTable& experts);

}  // namespace sluice
