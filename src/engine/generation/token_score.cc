#include "engine/generation/token_score.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "engine/sampling/log_softmax.h"

namespace sluice::api {

TokenScore ScoreToken(TokenId token, std::span<const float> logits, size_t alternatives) {
  const LogSoftmax log_softmax(logits);
  const auto logprob = [&](TokenId id) {
    return TokenLogprob{id, static_cast<float>(log_softmax[id])};
  };
  std::vector<TokenId> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const std::span best = std::span(ids).first(std::min(alternatives, ids.size()));
  std::ranges::partial_sort(ids, ids.begin() + std::ssize(best), [&](TokenId a, TokenId b) {
    return std::tie(logits[a], b) > std::tie(logits[b], a);
  });
  TokenScore score = {logprob(token)};
  score.top.reserve(best.size());
  for (const TokenId id : best) score.top.push_back(logprob(id));
  return score;
}

}  // namespace sluice::api
