#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "base/token.h"

namespace sluice {

// Applied in this order. The defaults are Moonshot's.
struct Sampling {
  std::map<TokenId, double> logit_bias;
  // Divides the positive logits, and multiplies the others, of tokens in the prompt or the answer.
  double repetition_penalty = 1;
  double presence_penalty = 0;   // Subtracted for a token that the answer has.
  double frequency_penalty = 0;  // Likewise, for each time.
  double temperature = 1.0;      // 0 is greedy.
  double min_p = 0;              // Times the likeliest token's probability.
  size_t top_k = 0;              // 0: all.
  double top_p = 0.95;
  uint64_t seed = 0;
};

// Throws kUsage for values outside their range.
void CheckSampling(const Sampling& sampling);

// Throws kCheckpoint if one is not finite.
void CheckLogits(std::span<const float> logits, size_t position);

// Applies the bias and the penalties. The first `prompt_tokens` of `text` are the prompt.
void AdjustLogits(std::span<float> logits, std::span<const TokenId> text, size_t prompt_tokens,
                  const Sampling& sampling);

// The token that is to stand at `position`. Its noise is a function of the seed, the position and
// the token id alone, so it does not matter what else was sampled, or when. Some logits, but not
// all, may be minus infinity.
TokenId Sample(std::span<const float> logits, size_t position, const Sampling& sampling);

}  // namespace sluice
