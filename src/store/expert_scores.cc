#include "store/expert_scores.h"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

constexpr float kFastDecay = 0.5f;       // A half-life of one token.
constexpr float kSlowDecay = 0.978572f;  // Of 32 tokens.
constexpr float kSlowWeight = 0.1f;
// The end of a long prompt says what the answer will use, but must not wipe out what others use. So
// its last rows count, and together only as much as a few tokens.
constexpr size_t kRememberedRows = 256;
constexpr float kMostTokensOfAPass = 16;

// Reaches zero without passing through slow subnormal numbers.
float Decayed(float count, float decay) { return count < 1e-20f ? 0 : count * decay; }

}  // namespace

ExpertScores::ExpertScores(size_t layers, size_t experts)
    : experts_(experts), counts_(layers * experts) {}

void ExpertScores::Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k) {
  const std::span<Counts> counts = std::span(counts_).subspan(layer * experts_, experts_);
  chosen = chosen.last(std::min(chosen.size(), kRememberedRows * top_k));
  const size_t rows = chosen.size() / top_k;
  const float row_tokens = std::min(1.0f, kMostTokensOfAPass / static_cast<float>(rows));
  const float slow_decay = std::pow(kSlowDecay, row_tokens);
  for (; !chosen.empty(); chosen = chosen.subspan(top_k)) {
    for (Counts& c : counts) c = {Decayed(c.fast, kFastDecay), Decayed(c.slow, slow_decay)};
    for (size_t rank = 0; rank < top_k; ++rank) {
      // The router's first choice comes back three times as often as its last.
      const float use =
          1.5f - static_cast<float>(rank) / static_cast<float>(std::max<size_t>(top_k - 1, 1));
      counts[chosen[rank]].fast += use;
      counts[chosen[rank]].slow += row_tokens * use;
    }
  }
}

float ExpertScores::operator()(size_t layer, size_t expert) const {
  const Counts& counts = counts_[layer * experts_ + expert];
  return counts.fast + kSlowWeight * counts.slow;
}

}  // namespace sluice
