#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/route_trace.h"

namespace sluice {

// Synthetic routes with the statistics that have been published for K3's: how experts repeat from
// token to token, and what caches hit. Layers are independent, so no guess can foresee them.
// docs/benchmarks.md has the formula.
RouteTrace FittedRoutes(const RouteShape& shape, size_t tokens, uint64_t text, size_t threads = 1);

}  // namespace sluice
