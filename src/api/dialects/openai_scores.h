#pragma once

#include <span>

#include "api/dialects/fault.h"
#include "api/reply.h"

// Log probabilities in OpenAI's two forms.
namespace sluice::api {

// As a chat choice's `logprobs.content`.
Values ScoresJson(std::span<const TokenScore> scores, const Lexicon& lexicon);

// The older form, of completions, for one reply.
class ScoreColumns {
 public:
  // Of the prompt, if `with_prompt`, and then of the answer's tokens from `first` on.
  Values Next(const Reply& reply, bool with_prompt, size_t first, const Lexicon& lexicon);

 private:
  size_t characters_ = 0;
};

}  // namespace sluice::api
