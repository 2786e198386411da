// Estimates the memory that a query and its answers take outside the engine. Log probabilities are
// kept as numbers, and become JSON only a piece at a time, as the client reads them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/generation/query.h"

namespace sluice::api {

// A response holds at most about this much text that the client has not read yet.
inline constexpr uint64_t kOutputBytes = 64'000;

// Returns what the prompts, settings and compiled grammars take until the query is answered.
uint64_t WaitingBytes(const Query& query);

// Returns what one token of an answer takes, which adds `text_bytes` to the text. The default is
// more than the average in any language.
uint64_t AnswerTokenBytes(const Settings& settings, size_t text_bytes = 6);
// Returns what one reply's log probabilities of the prompt take, or 0 if none are wanted.
uint64_t PromptScoreBytes(const Opening& opening, const Settings& settings);

// Returns what all answers take at their full length, if the query plainly asks for that much: it
// sets `max_tokens`, and wants log probabilities or ignores the end token. Most other answers end
// far sooner than they may, so for them only the scores of the prompts count.
uint64_t DemandedAnswerBytes(const Query& query);
// Unless the query wants its `max_tokens`, lowers them so that the answers fit in `bytes`.
void LowerMaxTokens(Query& query, uint64_t bytes);
// Returns the memory to plan for the query's answers: DemandedAnswerBytes, or enough for the
// answers' beginnings if that is more, plus kOutputBytes.
uint64_t ExpectedAnswerBytes(const Query& query);

}  // namespace sluice::api
