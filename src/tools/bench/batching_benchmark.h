#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "engine/engine.h"

// What sharing a pass gains, among texts and among one text's drafts. The tokens are random.
namespace sluice {

struct BatchWorkload {
  std::span<const size_t> sizes;  // Rising. Each adds texts to those of the one before.
  size_t prompt_tokens = 1;
  size_t tokens = 16;                  // The least that are timed at each size.
  std::span<const RouteTrace> routes;  // For each text, or none.

  size_t TokensAt(size_t texts) const { return std::max(tokens, 2 * texts); }
};

struct BatchResult {
  size_t texts = 0;  // Fewer than asked for if the memory admits no more.
  PhaseStats prompts;
  size_t tokens = 0;
  PhaseStats decode;

  double tokens_per_second() const { return static_cast<double>(tokens) / decode.seconds; }
};

void BenchmarkBatches(Engine& engine, const BatchWorkload& plan, const Watcher& watcher,
                      const std::function<void(const BatchResult&)>& report);

struct DraftResult {
  double seconds = 0;  // For a token: the median of the rounds.
  double speedup = 1;  // Likewise, over the plain run of the same round.
  size_t drafted = 0;
  size_t accepted = 0;
};

// The same answer without drafts, with a source that is always right, and with one that never is.
struct DraftResults {
  DraftResult plain, right, wrong;
};

DraftResults BenchmarkDrafts(Engine& engine, size_t tokens, const Watcher& watcher);

}  // namespace sluice
