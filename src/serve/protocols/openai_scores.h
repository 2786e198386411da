// Log probabilities in OpenAI's two forms: an object for each token in a chat, and parallel arrays
// in a completion.
#pragma once

#include <cstddef>
#include <utility>

#include "engine/generation/reply.h"
#include "serve/protocols/fault.h"

namespace sluice::api {

// Returns one item of a chat choice's `logprobs.content`.
Values ScoreJson(const TokenScore& score, const TextProcessor& processor);

// The parallel arrays of a completion, for one reply. Their rows are the tokens of the prompt, if
// `with_prompt`, and then those of the answer.
class ScoreColumns {
 public:
  enum Column { kTokens, kChosen, kTop, kOffsets };
  static constexpr std::pair<Column, const char*> kNames[] = {{kTokens, "tokens"},
                                                              {kChosen, "token_logprobs"},
                                                              {kTop, "top_logprobs"},
                                                              {kOffsets, "text_offset"}};

  static size_t PromptRows(const Reply& reply, bool with_prompt) {
    return with_prompt ? 1 + reply.prompt_scores().size() : 0;
  }
  // Returns one element of one array. Offsets are a running sum, so each row of kOffsets must be
  // asked for once, in order.
  Values Cell(const Reply& reply, bool with_prompt, Column column, size_t row,
              const TextProcessor& processor);
  // Returns all columns for the prompt, if `with_prompt`, and the answer's tokens from `first` to
  // `end`.
  Values Next(const Reply& reply, bool with_prompt, size_t first, size_t end,
              const TextProcessor& processor);

 private:
  size_t characters_ = 0;
};

}  // namespace sluice::api
