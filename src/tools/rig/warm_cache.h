// Warms the expert cache for a benchmark, without the time that decoding would take.
#pragma once

#include <cstddef>

#include "engine/engine.h"

namespace sluice {

// Brings the engine's empty expert cache, with its scores, to the state in which decoding the first
// `tokens` of `routes` would leave it. It reads little more than the experts that stay cached. It
// runs to its end even if `watcher` asks to stop.
void WarmCache(Engine& engine, const RouteTrace& routes, size_t tokens, const Watcher& watcher);

}  // namespace sluice
