#include "api/token_score.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace sluice::api {

TokenScore ScoreToken(TokenId token, std::span<const float> logits, size_t alternatives) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  const auto odds = [&](TokenId id) {
    return Odds{id, static_cast<float>(logits[id] - largest - std::log(sum))};
  };

  std::vector<TokenId> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const std::span best = std::span(ids).first(std::min(alternatives, ids.size()));
  std::ranges::partial_sort(ids, ids.begin() + std::ssize(best), [&](TokenId a, TokenId b) {
    return std::tie(logits[a], b) > std::tie(logits[b], a);
  });
  TokenScore score = {odds(token)};
  for (const TokenId id : best) score.likeliest.push_back(odds(id));
  return score;
}

}  // namespace sluice::api
