// Measures what continuous batching and speculative decoding gain, on random tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>

#include "engine/engine.h"

namespace sluice {

struct BatchWorkload {
  // The batch sizes, in rising order. Each adds sequences to those that are already running.
  std::span<const size_t> sizes;
  size_t prompt_tokens = 1;
  size_t tokens = 16;                  // The fewest tokens that are timed at each size.
  std::span<const RouteTrace> routes;  // Forced routes, one for each sequence; or empty.

  size_t TokensAt(size_t sequences) const { return std::max(tokens, 2 * sequences); }
};

struct BatchResult {
  size_t sequences = 0;  // Fewer than were asked for, if no more fit in memory.
  // The work until every newly added sequence had its first token.
  PhaseStats prefill;
  size_t tokens = 0;  // The tokens that all sequences generated during `decode`.
  PhaseStats decode;

  double tokens_per_second() const { return static_cast<double>(tokens) / decode.seconds; }
};

// Calls `report` once for each of the workload's batch sizes.
void BenchmarkBatches(Engine& engine, const BatchWorkload& workload, const Watcher& watcher,
                      const std::function<void(const BatchResult&)>& report);

struct DraftResult {
  double seconds = 0;  // The time of one token, as the median of several rounds.
  double speedup = 1;  // The median speedup over the run without drafts in the same round.
  size_t drafted = 0;
  size_t accepted = 0;
};

// The same answer decoded without drafts, with drafts that are all right, and with drafts that are
// all wrong.
struct DraftResults {
  DraftResult plain, right, wrong;
};

DraftResults BenchmarkDrafts(Engine& engine, size_t tokens, const Watcher& watcher);

}  // namespace sluice
