#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace sluice {
namespace {

// `weights` are the ids' probabilities, times the same factor. Of equals the lower id is likelier.
bool Likelier(std::span<const double> weights, size_t a, size_t b) {
  return std::tie(weights[a], b) > std::tie(weights[b], a);
}

// The id with the most weight over an exponentially distributed noise, which is a fair draw.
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
  if (sampling.temperature == 0) return static_cast<TokenId>(highest - logits.begin());

  std::vector<double> weights(logits.size());
  double total = 0;
  for (size_t id = 0; id < logits.size(); ++id) {
    total += weights[id] =
        std::exp((static_cast<double>(logits[id]) - *highest) / sampling.temperature);
  }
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
