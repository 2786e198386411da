#include "store/expert_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sluice {
namespace {

constexpr std::array<float, ExpertScores::kRates> kHalfLifeTokens = {0.75f, 8, 64};
constexpr std::array<float, ExpertScores::kRates> kRateWeights = {1, 0.1f, 0.027f};
// The end of a long prompt says what the answer will use, but must not wipe out what others use. So
// at the slower rates its last rows count, and together only as much as a few tokens.
constexpr size_t kRememberedRows = 256;
constexpr float kMostTokensOfAPass = 16;

// Reaches zero without passing through slow subnormal numbers.
float Decayed(float count, float decay) { return count < 1e-20f ? 0 : count * decay; }

}  // namespace

ExpertScores::ExpertScores(size_t layers, size_t experts, Ranks ranks)
    : experts_(experts), ranks_(ranks), counts_(layers * experts) {}

void ExpertScores::Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k) {
  const std::span<Counts> counts = std::span(counts_).subspan(layer * experts_, experts_);
  chosen = chosen.last(std::min(chosen.size(), kRememberedRows * top_k));
  const size_t rows = std::max<size_t>(chosen.size() / top_k, 1);
  const float diluted = std::min(1.0f, kMostTokensOfAPass / static_cast<float>(rows));
  const Counts row_tokens = {1, diluted, diluted};
  Counts decays;
  for (size_t i = 0; i < kRates; ++i) decays[i] = std::exp2(-row_tokens[i] / kHalfLifeTokens[i]);

  for (; !chosen.empty(); chosen = chosen.subspan(top_k)) {
    for (Counts& each : counts) std::ranges::transform(each, decays, each.begin(), Decayed);
    for (size_t rank = 0; rank < top_k; ++rank) {
      // The router's first choice comes back three times as often as its last.
      const float place =
          static_cast<float>(rank) / static_cast<float>(std::max<size_t>(top_k - 1, 1));
      const float use = ranks_ == Ranks::kKnown ? 1.5f - place : 1;
      for (size_t i = 0; i < kRates; ++i) counts[chosen[rank]][i] += row_tokens[i] * use;
    }
  }
}

float ExpertScores::operator()(size_t layer, size_t expert) const {
  const Counts& counts = counts_[layer * experts_ + expert];
  return std::inner_product(counts.begin(), counts.end(), kRateWeights.begin(), 0.0f);
}

}  // namespace sluice
