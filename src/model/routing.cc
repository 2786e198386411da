#include "model/routing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

namespace sluice {

namespace {

// Computes e^x for x <= 0. The last bit of the C library's exp differs between systems.
double PortableExp(double x) {
  if (!(x > -700)) return std::isnan(x) ? x : 0;
  const double doublings = std::floor(x / std::numbers::ln2);
  const double rest = x - doublings * std::numbers::ln2;
  double sum = 1;
  for (int term = 12; term > 0; --term) sum = 1 + sum * rest / term;
  return std::ldexp(sum, static_cast<int>(doublings));
}

}  // namespace

void Softmax(std::span<float> scores) {
  const double highest = std::ranges::max(scores);
  double total = 0;
  for (float& score : scores) total += score = static_cast<float>(PortableExp(score - highest));
  for (float& score : scores) score = static_cast<float>(score / total);
}

void Exponentiate(std::span<float> scores, std::span<const uint32_t> experts) {
  double highest = scores[experts.front()];
  for (const uint32_t expert : experts) highest = std::max<double>(highest, scores[expert]);
  for (const uint32_t expert : experts)
    scores[expert] = static_cast<float>(PortableExp(scores[expert] - highest));
}

// This is a counting sort.
SortedUses SortByExpert(const Routing& routing, size_t top_k, size_t experts) {
  std::vector<size_t> next(experts + 1);
  for (const uint32_t expert : routing.experts) ++next[expert + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  SortedUses uses = {std::vector<uint32_t>(routing.experts.size()), routing.weights};
  for (uint32_t expert = 0; expert < experts; ++expert) {
    if (next[expert] < next[expert + 1])
      uses.experts.push_back({expert, next[expert], next[expert + 1]});
  }
  for (size_t i = 0; i < routing.experts.size(); ++i) {
    const size_t use = next[routing.experts[i]]++;
    uses.rows[use] = routing.rows[i / top_k];
    if (!uses.weights.empty()) uses.weights[use] = routing.weights[i];
  }
  return uses;
}

void Votes::Add(std::span<const uint32_t> experts) {
  for (size_t rank = 0; rank < experts.size(); ++rank) {
    if (experts[rank] >= votes_.size()) votes_.resize(experts[rank] + 1);
    // A prediction's first expert is right about three times as often as its last.
    votes_[experts[rank]] += 3 - 2 * static_cast<float>(rank) / static_cast<float>(experts.size());
  }
}

std::vector<uint32_t> Votes::TakeRanking() {
  const std::vector<float> votes = std::exchange(votes_, {});
  std::vector<uint32_t> ranking;
  for (uint32_t expert = 0; expert < votes.size(); ++expert) {
    if (votes[expert] > 0) ranking.push_back(expert);
  }
  std::ranges::stable_sort(ranking, std::greater(), [&](uint32_t expert) { return votes[expert]; });
  return ranking;
}

void ChooseExperts(std::span<const float> scores, std::span<const float> bias,
                   std::span<uint32_t> experts) {
  std::vector<std::pair<float, uint32_t>> ranked(scores.size());
  for (uint32_t expert = 0; expert < ranked.size(); ++expert) {
    const float biased = scores[expert] + bias[expert];
    // Sorting needs an order. The NaN itself goes on to the logits, which reports it.
    ranked[expert] = {std::isnan(biased) ? -std::numeric_limits<float>::infinity() : -biased,
                      expert};
  }
  std::partial_sort(ranked.begin(), ranked.begin() + std::ssize(experts), ranked.end());
  for (size_t rank = 0; rank < experts.size(); ++rank) experts[rank] = ranked[rank].second;
}

void WeighExperts(std::span<const float> scores, std::span<const uint32_t> experts,
                  bool renormalize, float scale, std::span<float> weights) {
  float total = 1;
  if (renormalize) {
    // The sum goes by expert number, so that a forced route has the same bits in any order.
    std::vector<uint32_t> ascending(experts.begin(), experts.end());
    std::sort(ascending.begin(), ascending.end());
    total = 0;
    for (const uint32_t expert : ascending) total += scores[expert];
    total += 1e-20f;
  }
  for (size_t i = 0; i < experts.size(); ++i) weights[i] = scores[experts[i]] / total * scale;
}

}  // namespace sluice
