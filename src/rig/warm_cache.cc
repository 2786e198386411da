#include "rig/warm_cache.h"

#include <algorithm>
#include <vector>

#include "engine/session.h"

namespace sluice {

bool WarmCache(Engine& engine, const RouteTrace& routes, size_t tokens, const Watcher& watcher) {
  if (!Session(engine).Load(1, watcher)) return false;
  ExpertCache& cache = engine.store().experts();
  const size_t layers = cache.table().size();
  CachePolicy replay(layers, cache.experts_per_layer());
  for (size_t token = 0; token < tokens; ++token) {
    for (size_t layer = 0, moe_layer = 0; layer < layers; ++layer) {
      if (cache.table()[layer].empty()) continue;
      const std::span<const uint32_t> chosen = routes.At(token, moe_layer++);
      cache.Observe(layer, chosen, chosen.size());
      replay.Observe(layer, chosen, chosen.size());
      for (const uint32_t expert : chosen)
        replay.Offer(replay.Key(layer, expert), cache.capacity());
    }
  }
  std::vector<std::vector<uint32_t>> kept(layers);
  for (size_t layer = 0; layer < layers; ++layer) {
    for (uint32_t expert = 0; expert < cache.table()[layer].size(); ++expert) {
      if (replay.kept(replay.Key(layer, expert))) kept[layer].push_back(expert);
    }
  }
  return engine.LoadExperts(kept, watcher);
}

}  // namespace sluice
