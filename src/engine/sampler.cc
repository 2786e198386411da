#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace sluice {
namespace {

struct Candidate {
  double weight;  // Its probability, times the same factor for all.
  TokenId id;
};

// Exponentially distributed. The candidate with the least noise over weight is a fair draw.
double Noise(uint64_t seed, size_t position, TokenId id) {
  const uint64_t bits = Scramble(Scramble(Scramble(seed) ^ position) ^ static_cast<uint64_t>(id));
  return -std::log((static_cast<double>(bits >> 12) + 0.5) * 0x1p-52);
}

// Keeps the fewest of the likeliest whose probabilities reach `top_p`.
void KeepNucleus(std::vector<Candidate>& candidates, double top_p) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  // Those below this weigh less than 1 - top_p together, so they need no sorting.
  const double negligible = (1 - top_p) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& c) { return c.weight < negligible; });
  std::sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return std::tie(b.weight, a.id) < std::tie(a.weight, b.id);
  });
  size_t kept = 0;
  for (double sum = 0; kept < candidates.size() && sum < top_p * total; ++kept) {
    sum += candidates[kept].weight;
  }
  candidates.resize(kept);
}

}  // namespace

void CheckSampling(const Sampling& sampling) {
  if (!(sampling.temperature >= 0 && std::isfinite(sampling.temperature))) {
    Fail(ErrorKind::kUsage, "the temperature is {}; it must be 0 or more.", sampling.temperature);
  }
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    Fail(ErrorKind::kUsage, "top-p is {}; it must be above 0 and at most 1.", sampling.top_p);
  }
}

TokenId Sample(std::span<const float> logits, size_t position, const Sampling& sampling) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    Fail(ErrorKind::kCheckpoint,
         "the logits for position {} are not finite numbers, so some weight is damaged. Compare "
         "the shards with the publisher's SHA-256 sums, and download the bad ones again.",
         position);
  }
  const auto highest = std::ranges::max_element(logits);
  auto chosen = static_cast<TokenId>(highest - logits.begin());
  if (sampling.temperature == 0) return chosen;

  std::vector<Candidate> candidates(logits.size());
  for (size_t id = 0; id < logits.size(); ++id) {
    const double below = static_cast<double>(logits[id]) - *highest;
    candidates[id] = {std::exp(below / sampling.temperature), static_cast<TokenId>(id)};
  }
  if (sampling.top_p < 1) KeepNucleus(candidates, sampling.top_p);

  double best = 0;
  for (const auto& [weight, id] : candidates) {
    const double score = weight / Noise(sampling.seed, position, id);
    if (score > best) std::tie(best, chosen) = std::pair(score, id);
  }
  return chosen;
}

}  // namespace sluice
