// Divides the experts among the ranks, for expert parallelism.
#pragma once

#include <span>
#include <vector>

#include "weights/safetensors/expert_spot.h"

namespace sluice::cluster {

// Gives each rank in turn a range within what it has on disk (`held`), whose size is as near to its
// share of `weights` as those limits allow. Throws kCluster if some experts would have no owner.
std::vector<SpotRange> DivideExperts(std::span<const double> weights,
                                     std::span<const SpotRange> held);

}  // namespace sluice::cluster
