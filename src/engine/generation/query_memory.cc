#include "engine/generation/query_memory.h"

#include <algorithm>
#include <string>

#include "engine/generation/token_score.h"

namespace sluice::api {
namespace {

// This is past any model's context, and keeps the products below from overflowing.
constexpr size_t kMaxCountedTokens = size_t{1} << 32;

// Returns the memory for one token's log probabilities. A vector may have twice the capacity that
// it uses, and holds its old buffer while it grows.
uint64_t ScoreBytes(const Settings& settings) {
  constexpr size_t kAllocationBytes = 16;
  if (!settings.alternatives) return 0;
  return 3 * sizeof(TokenScore) + kAllocationBytes + *settings.alternatives * sizeof(TokenLogprob);
}

// Each reply has a copy of the settings, and so has its request or its search for stop strings.
uint64_t SettingsBytes(const Settings& settings) {
  constexpr size_t kBiasBytes = 48;
  uint64_t bytes = 2 * (settings.sampling.logit_bias.size() * kBiasBytes +
                        settings.stop_tokens.size() * sizeof(TokenId));
  for (const std::string& stop : settings.stop_strings)
    bytes += 2 * (sizeof(std::string) + stop.size());
  return bytes;
}

// Returns what the answers take if each has at most `tokens` tokens.
uint64_t AnswerBytes(const Query& query, size_t tokens) {
  tokens = std::min(tokens, query.settings.max_tokens.value_or(tokens));
  uint64_t bytes = 0;
  for (const Opening& opening : query.openings) {
    bytes += query.replies_each * (PromptScoreBytes(opening, query.settings) +
                                   tokens * AnswerTokenBytes(query.settings));
  }
  return bytes;
}

}  // namespace

uint64_t WaitingBytes(const Query& query) {
  constexpr size_t kReplyBytes = 4096;
  // Each reply has the prompt in its request, and in its sequence.
  const size_t token_bytes = (1 + 2 * query.replies_each) * sizeof(TokenId);
  const uint64_t settings_bytes = SettingsBytes(query.settings);
  uint64_t bytes = 0;
  const Grammar* counted = nullptr;
  for (const Opening& opening : query.openings) {
    bytes += query.replies_each * (kReplyBytes * (1 + opening.images.size()) + settings_bytes) +
             opening.ids.size() * token_bytes;
    for (const PlacedImage& each : opening.images) bytes += each.preprocessed.held_bytes;
    if (opening.grammar && opening.grammar.get() != counted) bytes += opening.grammar->bytes();
    if (opening.tools) bytes += opening.tools->bytes();
    counted = opening.grammar.get();
  }
  return bytes;
}

uint64_t AnswerTokenBytes(const Settings& settings, size_t text_bytes) {
  // The id has a few copies, and a stream that is not read keeps a step for it.
  constexpr size_t kTokenBytes = 160;
  // The text is in the parser and in the reply, and in several JSON values when it is sent.
  constexpr size_t kTextCopies = 16;
  return kTokenBytes + kTextCopies * text_bytes + ScoreBytes(settings);
}

uint64_t PromptScoreBytes(const Opening& opening, const Settings& settings) {
  return settings.score_prompt ? opening.ids.size() * ScoreBytes(settings) : 0;
}

uint64_t DemandedAnswerBytes(const Query& query) {
  const Settings& settings = query.settings;
  const bool demands = settings.max_tokens && query.wants_max_tokens &&
                       (settings.alternatives || settings.ignore_eos);
  return AnswerBytes(query, demands ? kMaxCountedTokens : 0);
}

void LowerMaxTokens(Query& query, uint64_t bytes) {
  if (query.wants_max_tokens) return;
  const uint64_t replies = query.openings.size() * query.replies_each;
  const size_t fitting =
      std::max<uint64_t>(bytes / (replies * AnswerTokenBytes(query.settings)), 1);
  query.settings.max_tokens = std::min(query.settings.max_tokens.value_or(fitting), fitting);
}

uint64_t ExpectedAnswerBytes(const Query& query) {
  constexpr size_t kBeginningTokens = 64;
  return kOutputBytes + std::max(DemandedAnswerBytes(query), AnswerBytes(query, kBeginningTokens));
}

}  // namespace sluice::api
