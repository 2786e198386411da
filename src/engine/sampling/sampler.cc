#include "engine/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace sluice {
namespace {

// Returns a power of two that is at least e^x, for x <= 0.
double ExpBound(double x) {
  const auto halvings = static_cast<int64_t>(std::min(-x * 1.44, 1000.0));
  return std::bit_cast<double>((1023 - halvings) << 52);
}

// The weights of the ids, of which the largest is 1. With a large vocabulary, an exponential for
// each id would take milliseconds, so each is computed only where it is needed.
class Distribution {
 public:
  // A set of the likeliest ids is given by the first id that it leaves out, if any.
  using Cut = std::optional<size_t>;

  Distribution(std::span<const float> logits, float highest, const Sampling& sampling)
      : logits_(logits), highest_(highest), sampling_(sampling) {}

  Cut TopK() const {
    if (sampling_.top_k == 0 || sampling_.top_k >= logits_.size()) return std::nullopt;
    const auto likelier = std::bind_front(&Distribution::Likelier, this);
    std::vector<size_t> best(sampling_.top_k + 1);
    std::iota(best.begin(), best.end(), 0);
    std::ranges::make_heap(best, likelier);
    for (size_t id = best.size(); id < logits_.size(); ++id) {
      if (!Likelier(id, best.front())) continue;
      std::ranges::pop_heap(best, likelier);
      best.back() = id;
      std::ranges::push_heap(best, likelier);
    }
    return best.front();
  }

  // Returns the id before `cut` with the highest ratio of weight to exponentially distributed
  // noise. This is the Gumbel-max method, which draws each id in proportion to its weight.
  size_t Draw(Cut cut, uint64_t key) const {
    const double coldness = std::min(1 / sampling_.temperature, 1e300);
    size_t chosen = 0;
    double best = 0;
    for (size_t id = 0; id < logits_.size(); ++id) {
      const double uniform = (static_cast<double>(Scramble(key ^ id) >> 12) + 0.5) * 0x1p-52;
      // The noise is at least 1 - uniform, which spares nearly all exponentials and logarithms.
      if (ExpBound((logits_[id] - highest_) * coldness) <= best * (1 - uniform) || !Before(id, cut))
        continue;
      const double score = Weight(id) / -std::log(uniform);
      if (score > best) std::tie(best, chosen) = std::pair(score, id);
    }
    return chosen;
  }

  // Whether the ids that are likelier than `id` have less than top-p of the weight before `cut`.
  bool InNucleus(size_t id, Cut cut) const {
    double likelier = 0;
    for (size_t other = 0; other < logits_.size(); ++other)
      likelier += Likelier(other, id) ? Weight(other) : 0;
    double total = likelier + Weight(id);
    for (size_t other = 0; other < logits_.size() && likelier >= sampling_.top_p * total; ++other)
      total += Likelier(id, other) && Before(other, cut) ? Weight(other) : 0;
    return likelier < sampling_.top_p * total;
  }

 private:
  // On a tie the lower id is likelier.
  bool Likelier(size_t a, size_t b) const {
    return logits_[a] > logits_[b] || (logits_[a] == logits_[b] && a < b);
  }
  bool Before(size_t id, Cut cut) const { return !cut || Likelier(id, *cut); }
  double Weight(size_t id) const {
    const double weight = std::exp((logits_[id] - highest_) / sampling_.temperature);
    return weight < sampling_.min_p ? 0 : weight;
  }

  std::span<const float> logits_;
  double highest_;
  const Sampling& sampling_;
};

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
  const float highest = std::ranges::max(logits);
  if (sampling.temperature == 0)
    return static_cast<TokenId>(std::ranges::find(logits, highest) - logits.begin());

  const Distribution distribution(logits, highest, sampling);
  const Distribution::Cut top_k = distribution.TopK();
  // A winner outside the nucleus rules out all that are no likelier. That finds the winner within
  // it in a round or two, with no sorting.
  const uint64_t key = Scramble(Scramble(sampling.seed) ^ position);
  size_t winner = distribution.Draw(top_k, key);
  while (sampling.top_p < 1 && !distribution.InNucleus(winner, top_k))
    winner = distribution.Draw(winner, key);
  return static_cast<TokenId>(winner);
}

}  // namespace sluice
