#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cache_scope.h"
#include "engine/generation/text_processor.h"
#include "engine/generation/tokenized_prompt.h"
#include "engine/sampling/sampler.h"
#include "text/chat/chat_request.h"
#include "text/chat/turn_marks.h"

// What is asked of the model, whether by flags or in some API's dialect.
namespace sluice::api {

inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopBytes = 1024;  // Of each.
inline constexpr size_t kMaxAlternatives = 20;
inline constexpr size_t kMaxReplies = 128;

// A prompt, and the form of what follows it.
struct Opening {
  enum class Form { kPlain, kReasoning, kResponse };  // The last two are in the chat format.

  std::vector<TokenId> ids;
  std::vector<PlacedImage> images;
  Form form = Form::kPlain;
  TurnMarks marks;
  std::shared_ptr<const Grammar> grammar;  // May be null.
  bool promises_form = false;              // A whole answer is JSON, or a call.
  std::optional<size_t> thinking_budget;
};

// These throw kInput. `tokenized` stands in for the encoded messages, if the caller has one.
Opening OpenChat(const TextProcessor& processor, ChatRequest chat, TokenizedPrompt tokenized = {},
                 const ReserveMemory& reserve = nullptr);
Opening OpenText(const TextProcessor& processor, TokenizedPrompt tokenized);

struct Settings {
  std::optional<size_t> max_tokens;  // 0 only scores the prompt.
  Sampling sampling;
  std::vector<std::string> stop_strings;
  std::vector<TokenId> stop_tokens;  // Beside the model's own.
  bool ignore_eos = false;
  // If present, each token is scored, with so many of the likeliest beside it.
  std::optional<size_t> alternatives;
  bool score_prompt = false;
};

// Throws kUsage.
void CheckSettings(const Settings& settings);

// For what a request leaves open.
struct Defaults {
  Settings settings;
  Effort effort = Effort::kMax;
  std::optional<size_t> thinking_budget;
  bool seeded = false;  // The seed was chosen, and is every request's.
};

// Unless they are seeded, with a seed that comes from `name`.
Defaults SeededBy(std::string_view name, Defaults defaults);

struct Query {
  std::vector<Opening> openings;
  Settings settings;
  size_t replies_each = 1;  // Their seeds count up.
  CacheScope scope;
  bool wants_max_tokens = true;  // False if `max_tokens` may be only what the context leaves.
};

}  // namespace sluice::api
