#include "weights/store/expert_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sluice {
namespace {

// The first rate is the fast one, which RowTokens exempts from kMaxTokensPerPass. `sluice plan`
// replays this policy, so its predictions follow any change.
constexpr std::array<float, ExpertScores::kRates> kHalfLifeTokens = {0.75f, 8, 64};
constexpr std::array<float, ExpertScores::kRates> kRateWeights = {1, 0.1f, 0.027f};
// The end of a long prompt says which experts the answer will use, but must not wipe out the counts
// of other sequences. So only its last rows count, and at the slower rates they together count as
// only a few tokens.
constexpr size_t kMaxCountedRows = 256;
constexpr float kMaxTokensPerPass = 16;

// Multiplies `count` by `decay`, and reaches zero without passing through slow subnormal numbers.
float Decayed(float count, float decay) {
  return count < 1e-15f || decay < 1e-15f ? 0 : count * decay;
}

// How many tokens each of a sequence's `rows` in one pass counts as, at `rate`.
float RowTokens(size_t rate, size_t rows) {
  return rate == 0 ? 1 : std::min(1.0f, kMaxTokensPerPass / static_cast<float>(rows));
}

// The fraction of a count that is left after `later` of a sequence's `rows`, at `rate`.
float Remainder(size_t rate, size_t rows, size_t later) {
  return std::exp2(-static_cast<float>(later) * RowTokens(rate, rows) / kHalfLifeTokens[rate]);
}

}  // namespace

ExpertScores::ExpertScores(size_t layers, size_t experts, Ranks ranks)
    : experts_(experts), ranks_(ranks), counts_(layers * experts) {}

void ExpertScores::Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
                           std::span<const size_t> sequences) {
  const std::span<Counts> counts = std::span(counts_).subspan(layer * experts_, experts_);
  const size_t all_rows = chosen.size() / top_k;
  if (all_rows == 0) return;
  if (sequences.empty()) sequences = {&all_rows, 1};
  const size_t longest = std::min(std::ranges::max(sequences), kMaxCountedRows);
  Counts decays;
  for (size_t i = 0; i < kRates; ++i) decays[i] = Remainder(i, longest, longest);
  for (Counts& each : counts) std::ranges::transform(each, decays, each.begin(), Decayed);
  for (const size_t rows : sequences) {
    Count(counts, chosen.first(rows * top_k).last(std::min(rows, kMaxCountedRows) * top_k), top_k);
    chosen = chosen.subspan(rows * top_k);
  }
}

void ExpertScores::Count(std::span<Counts> counts, std::span<const uint32_t> chosen,
                         size_t top_k) const {
  const size_t rows = chosen.size() / top_k;
  for (size_t row = 0; row < rows; ++row) {
    Counts worth;
    for (size_t i = 0; i < kRates; ++i) {
      worth[i] = Decayed(RowTokens(i, rows), Remainder(i, rows, rows - 1 - row));
    }
    for (size_t rank = 0; rank < top_k; ++rank) {
      // The router's first choice comes back three times as often as its last.
      const float place =
          static_cast<float>(rank) / static_cast<float>(std::max<size_t>(top_k - 1, 1));
      const float use = ranks_ == Ranks::kKnown ? 1.5f - place : 1;
      for (size_t i = 0; i < kRates; ++i) counts[chosen[row * top_k + rank]][i] += worth[i] * use;
    }
  }
}

float ExpertScores::operator()(size_t layer, size_t expert) const {
  const Counts& counts = counts_[layer * experts_ + expert];
  return std::inner_product(counts.begin(), counts.end(), kRateWeights.begin(), 0.0f);
}

}  // namespace sluice
