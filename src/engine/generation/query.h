// A Query is what a front end asks of the model, whether by flags or in some protocol: tokenized
// prompts, and the settings for continuing them. ReplyGroup turns it into the scheduler's requests.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cache_scope.h"
#include "engine/generation/cache_marks.h"
#include "engine/generation/text_processor.h"
#include "engine/generation/tokenized_prompt.h"
#include "engine/sampling/sampler.h"
#include "text/chat/chat_request.h"
#include "text/chat/turn_marks.h"

namespace sluice::api {

inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopBytes = 1024;   // The longest stop string.
inline constexpr size_t kMaxAlternatives = 20;  // The largest `top_logprobs`.
inline constexpr size_t kMaxReplies = 128;      // The most choices of one request.

// A tokenized prompt, with what is needed to parse and constrain its continuation.
struct Opening {
  // How the output begins: as plain text, or in the chat format with reasoning or with the
  // response.
  enum class Form { kPlain, kReasoning, kResponse };

  std::vector<TokenId> ids;
  std::vector<PlacedImage> images;
  Form form = Form::kPlain;
  TurnMarks marks;  // The turn boundaries, which become breakpoints of the prefix cache.
  std::vector<CacheMark> cache_marks;      // The breakpoints that the client has asked for.
  std::shared_ptr<const Grammar> grammar;  // Null if the output is not constrained.
  std::shared_ptr<const ToolTypes> tools;  // Null if the model may call no tool.
  bool is_structured = false;              // A complete answer must be JSON, or a tool call.
  std::optional<size_t> thinking_budget;
};

// OpenChat prepares a chat, and OpenText a raw prompt. Both throw kInput. OpenChat tokenizes the
// messages unless the caller passes them in `tokenized`.
Opening OpenChat(const TextProcessor& processor, ChatRequest chat, TokenizedPrompt tokenized = {},
                 const ReserveMemory& reserve = nullptr);
Opening OpenText(const TextProcessor& processor, TokenizedPrompt tokenized);

struct Settings {
  std::optional<size_t> max_tokens;  // With 0, the prompt is processed and nothing is generated.
  Sampling sampling;
  std::vector<std::string> stop_strings;
  std::vector<TokenId> stop_tokens;  // In addition to the model's end tokens.
  bool ignore_eos = false;
  // If present, each token gets its log probability, and those of this many of the likeliest
  // tokens.
  std::optional<size_t> alternatives;
  bool score_prompt = false;  // The prompt's tokens get log probabilities too.
};

// Throws kUsage if a sampling setting or a stop string is invalid.
void CheckSettings(const Settings& settings);

// The values for what a request leaves open.
struct Defaults {
  Settings settings;
  Effort effort = Effort::kDefault;
  std::optional<size_t> thinking_budget;
  bool seeded = false;  // The user chose the seed, so every request gets that one.
};

// Returns `defaults` with a seed that is a hash of `name`, unless the user chose one.
Defaults SeededBy(std::string_view name, Defaults defaults);

struct Query {
  std::vector<Opening> openings;
  Settings settings;
  size_t replies_each = 1;  // The replies to each opening (OpenAI's `n`). Their seeds count up.
  CacheScope scope;
  bool wants_max_tokens = true;  // False if `max_tokens` may be only what the context leaves.
};

}  // namespace sluice::api
