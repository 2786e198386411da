// Turns a row of logits into a token: bias, penalties, temperature, min-p, top-k and top-p.
#pragma once

#include <map>
#include <span>

#include "base/token.h"

namespace sluice {

// The settings are applied in this order. The defaults are Moonshot's.
struct Sampling {
  std::map<TokenId, double> logit_bias;
  // Divides the positive logits, and multiplies the others, of tokens in the prompt or the answer.
  double repetition_penalty = 1;
  double presence_penalty = 0;   // Subtracted for a token that the answer has.
  double frequency_penalty = 0;  // Subtracted once for each time that the answer has it.
  double temperature = 1.0;      // 0 is greedy.
  double min_p = 0;              // A fraction of the likeliest token's probability.
  size_t top_k = 0;              // 0 keeps all tokens.
  double top_p = 0.95;
  uint64_t seed = 0;
};

// Throws kUsage for values outside their range.
void CheckSampling(const Sampling& sampling);

// Throws kCheckpoint if any logit is not finite.
void CheckLogits(std::span<const float> logits, size_t position);

// Applies the bias and the penalties. The first `prompt_tokens` of `tokens` are the prompt.
void AdjustLogits(std::span<float> logits, std::span<const TokenId> tokens, size_t prompt_tokens,
                  const Sampling& sampling);

// Returns the token for `position`. The sampling noise is a function of the seed, the position and
// the token id alone, so it does not matter what else was sampled, or when. Some logits, but not
// all, may be minus infinity.
TokenId Sample(std::span<const float> logits, size_t position, const Sampling& sampling);

}  // namespace sluice
