#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"

namespace sluice::api {

struct TokenLogprob {
  TokenId token;
  float log_probability;
};

// By the model's own logits, before temperature, penalties and grammars.
struct TokenScore {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // Falling; of equals the lower id first.
};

TokenScore ScoreToken(TokenId token, std::span<const float> logits, size_t alternatives);

}  // namespace sluice::api
