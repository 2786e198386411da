#pragma once

#include <span>
#include <vector>

#include "weights/safetensors/expert_spot.h"

namespace sluice::cluster {

// Gives each rank in turn a range within what it holds, as near to its weight as those allow.
// Throws kCluster if that leaves some experts to none.
std::vector<SpotRange> DivideExperts(std::span<const double> weights,
                                     std::span<const SpotRange> held);

}  // namespace sluice::cluster
