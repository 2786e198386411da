// Log probabilities of a token and of its likeliest alternatives. They come from the model's own
// logits, before temperature, penalties and grammars.
#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace sluice::api {

struct TokenLogprob {
  TokenId token;
  float log_probability;
};

struct TokenScore {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // In descending order. Of equal ones, the lower id comes first.
};

TokenScore ScoreToken(TokenId token, std::span<const float> logits, size_t alternatives);

}  // namespace sluice::api
