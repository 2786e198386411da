#include "engine/sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace sluice {
namespace {

// `weights` are proportional to the ids' probabilities. On a tie the lower id is likelier.
bool Likelier(std::span<const double> weights, size_t a, size_t b) {
  return std::tie(weights[a], b) > std::tie(weights[b], a);
}

// Returns the id with the highest ratio of weight to exponentially distributed noise. This is the
// Gumbel-max method, which draws each id in proportion to its weight.
size_t Draw(std::span<const double> weights, uint64_t key) {
  size_t chosen = 0;
  double best = 0;
  for (size_t id = 0; id < weights.size(); ++id) {
    const double uniform = (static_cast<double>(Scramble(key ^ id) >> 12) + 0.5) * 0x1p-52;
    // The noise is at least 1 - uniform, which spares nearly all logarithms.
    if (weights[id] <= best * (1 - uniform)) continue;
    const double score = weights[id] / -std::log(uniform);
    if (score > best) std::tie(best, chosen) = std::pair(score, id);
  }
  return chosen;
}

double WeightOfLikelier(std::span<const double> weights, size_t than) {
  double sum = 0;
  for (size_t id = 0; id < weights.size(); ++id)
    sum += Likelier(weights, id, than) ? weights[id] : 0;
  return sum;
}

// Zeroes the weights that min-p and top-k leave out, and returns the sum. The largest must be 1.
double KeepLikeliest(std::span<double> weights, const Sampling& sampling) {
  if (sampling.top_k > 0 && sampling.top_k < weights.size()) {
    std::vector<size_t> ids(weights.size());
    std::iota(ids.begin(), ids.end(), 0);
    const auto cut = ids.begin() + static_cast<ptrdiff_t>(sampling.top_k);
    std::nth_element(ids.begin(), cut, ids.end(),
                     [&](size_t a, size_t b) { return Likelier(weights, a, b); });
    std::for_each(cut, ids.end(), [&](size_t id) { weights[id] = 0; });
  }
  double total = 0;
  for (double& weight : weights) total += weight = weight < sampling.min_p ? 0 : weight;
  return total;
}

void CheckRange(std::string_view name, double value, double min, double max) {
  if (value >= min && value <= max) return;
  Fail(ErrorKind::kUsage, "{} is {}; it must be from {} to {}.", name, value, min, max);
}

}  // namespace

void CheckSampling(const Sampling& sampling) {
  if (!(sampling.temperature >= 0 && std::isfinite(sampling.temperature))) {
    Fail(ErrorKind::kUsage, "the temperature is {}; it must be 0 or more.", sampling.temperature);
  }
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    Fail(ErrorKind::kUsage, "top-p is {}; it must be above 0 and at most 1.", sampling.top_p);
  }
  CheckRange("min-p", sampling.min_p, 0, 1);
  CheckRange("the presence penalty", sampling.presence_penalty, -2, 2);
  CheckRange("the frequency penalty", sampling.frequency_penalty, -2, 2);
  CheckRange("the repetition penalty", sampling.repetition_penalty, 0.01, 100);
  for (const auto& [id, bias] : sampling.logit_bias) {
    CheckRange(fmt::format("the logit bias of token {}", id), bias, -100, 100);
  }
}

void CheckLogits(std::span<const float> logits, size_t position) {
  if (std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return;
  Fail(ErrorKind::kCheckpoint,
       "the logits for position {} are not finite numbers. Either a weight is damaged, which "
       "`sluice verify` finds if the download left its hashes, or this model overflows float32.",
       position);
}

void AdjustLogits(std::span<float> logits, std::span<const TokenId> tokens, size_t prompt_tokens,
                  const Sampling& sampling) {
  for (const auto& [id, bias] : sampling.logit_bias) logits[id] += static_cast<float>(bias);
  if (const auto penalty = static_cast<float>(sampling.repetition_penalty); penalty != 1) {
    std::vector<bool> seen(logits.size());
    for (const TokenId each : tokens) {
      const TokenId id = Unmarked(each, logits.size());
      if (!seen[id]) logits[id] = logits[id] > 0 ? logits[id] / penalty : logits[id] * penalty;
      seen[id] = true;
    }
  }
  if (sampling.presence_penalty == 0 && sampling.frequency_penalty == 0) return;
  std::map<TokenId, double> counts;
  for (const TokenId id : tokens.subspan(prompt_tokens)) ++counts[id];
  for (const auto& [id, count] : counts) {
    logits[id] -=
        static_cast<float>(sampling.presence_penalty + count * sampling.frequency_penalty);
  }
}

TokenId Sample(std::span<const float> logits, size_t position, const Sampling& sampling) {
  const auto highest = std::ranges::max_element(logits);
  if (sampling.temperature == 0) return static_cast<TokenId>(highest - logits.begin());

  std::vector<double> weights(logits.size());
  for (size_t id = 0; id < logits.size(); ++id) {
    weights[id] = std::exp((static_cast<double>(logits[id]) - *highest) / sampling.temperature);
  }
  const double total = KeepLikeliest(weights, sampling);
  // A winner outside the nucleus rules out all that are no likelier. That finds the winner within
  // it in a round or two, with no sorting.
  const uint64_t key = Scramble(Scramble(sampling.seed) ^ position);
  for (;;) {
    const size_t winner = Draw(weights, key);
    if (sampling.top_p == 1 || WeightOfLikelier(weights, winner) < sampling.top_p * total) {
      return static_cast<TokenId>(winner);
    }
    for (size_t id = 0; id < weights.size(); ++id) {
      if (Likelier(weights, winner, id)) weights[id] = 0;
    }
    weights[winner] = 0;
  }
}

}  // namespace sluice
