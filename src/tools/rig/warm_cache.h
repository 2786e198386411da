#pragma once

#include <cstddef>

#include "engine/engine.h"

namespace sluice {

// Leaves the engine's empty cache as generating the first `tokens` of `routes` would, scores and
// all, but reads hardly more than the experts that stay. It runs to its end, as benchmarks do.
void WarmCache(Engine& engine, const RouteTrace& routes, size_t tokens, const Watcher& watcher);

}  // namespace sluice
