// Synthetic routes with the statistics that have been published for K3's: how often experts repeat
// from token to token, and the hit rates of caches. No router of the model could
// foresee them, so they come with predictions that are right as often as K3's.
// docs/internals/stand-ins.md has the formula.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/route_trace.h"

namespace sluice {

// Returns the routes of `tokens` tokens. Different values of `sequence` give independent sequences
// of the same model. The result does not depend on `threads`.
RouteTrace FittedRoutes(const RouteShape& shape, size_t tokens, uint64_t sequence,
                        size_t threads = 1);

}  // namespace sluice
