#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace sluice {

// The defaults are Moonshot's.
struct Sampling {
  double temperature = 1.0;  // 0 is greedy.
  double top_p = 0.95;
  uint64_t seed = 0;
};

// Throws kUsage for values outside their range.
void CheckSampling(const Sampling& sampling);

// The token that is to stand at `position`. Its noise is a function of the seed, the position and
// the token id alone, so it does not matter what else was sampled, or when.
// Throws kCheckpoint if a logit is not finite.
TokenId Sample(std::span<const float> logits, size_t position, const Sampling& sampling);

}  // namespace sluice
