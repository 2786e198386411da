#include "tools/rig/warm_cache.h"

#include <algorithm>
#include <vector>

#include "engine/session.h"

namespace sluice {

void WarmCache(Engine& engine, const RouteTrace& routes, size_t tokens, const Watcher& watcher) {
  const Watcher progress_only = {.progress = watcher.progress};
  Scheduler(engine).Load(1, progress_only);
  ExpertCache& cache = engine.store().experts();
  const size_t layers = cache.table().size();
  // Experts move to a GPU only as they are used, so with a GPU the last tokens are really decoded.
  const size_t replayed = tokens - std::min<size_t>(tokens, cache.device_capacity() > 0 ? 8 : 0);
  CachePolicy replay(layers, cache.experts_per_layer());
  for (size_t token = 0; token < replayed; ++token) {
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
  engine.runner().LoadExperts(kept, progress_only);
  if (replayed == tokens) return;
  const RouteTrace rest = routes.After(replayed);
  const Answer answer = Session(engine).Generate({.prompt = {0},
                                                  .max_tokens = tokens - replayed,
                                                  .use_drafts = false,
                                                  .forced_routes = &rest});
  if (answer.error) throw Error(*answer.error);
}

}  // namespace sluice
