#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/cache_scope.h"
#include "engine/engine.h"
#include "engine/placed_image.h"
#include "engine/route_trace.h"
#include "engine/sampling/sampler.h"

namespace sluice {

// Limits what one answer may say.
class LogitsProcessor {
 public:
  virtual ~LogitsProcessor() = default;

  // Sets the logits of tokens that may not come next to minus infinity. Some token always may.
  virtual void Restrict(std::span<float> logits) = 0;
  virtual void Push(TokenId token) = 0;
  // What must come next.
  virtual std::vector<TokenId> Forced() = 0;
  // The most memory that the guide takes until the next token has been pushed.
  virtual uint64_t max_bytes() const { return 0; }
};

// The functions may be left empty. They are called on the engine's thread, and an Error that one
// throws ends only this request.
struct Request {
  std::vector<TokenId> prompt;
  std::vector<PlacedImage> images;   // Within it, in order.
  std::optional<size_t> max_tokens;  // Absent: until a stop token or the model's last position.
  std::vector<TokenId> stop_tokens;
  Sampling sampling;
  std::shared_ptr<LogitsProcessor> logits_processor;
  // Lengths of the prompt's beginnings that later prompts are likely to share.
  std::vector<size_t> breakpoints;
  // The caller's own drafts: how the answer so far may go on. They never change it.
  std::function<std::vector<TokenId>(std::span<const TokenId> answer)> guess;
  CacheScope scope;
  bool use_prefixes = true;  // Begin from saved states, and save some.
  bool keep_ends = true;     // Among them those at the end of the prompt, and of the answer.
  bool use_drafts = true;
  // If it is cancelled, the same may come again: its half-done prompt is worth some time and room.
  bool may_return = false;
  const RouteTrace* forced_routes = nullptr;
  uint64_t prompt_result_bytes = 0;  // Memory that `on_logits` fills while the request runs.

  // For Session, all of it. Scheduler only reports the prompt's progress to it.
  Watcher watcher;
  // The model's own logits for each token of the answer, just before on_token.
  std::function<void(TokenId, std::span<const float> logits)> on_draw;
  std::function<void(TokenId)> on_token;
  // Asked after each token: whether the answer ends there, as at a stop token.
  std::function<bool()> complete;
  // These hear of every position in order, so the whole prompt is computed, whatever was saved.
  // Its logits cost a product with the head for each.
  std::function<void(size_t position, std::span<const float> logits)> on_logits;
  std::function<void(size_t position, std::span<const uint32_t> experts)> on_routes;
};

// Returns the memory that the request takes beside its sequence, once it has begun to run.
uint64_t WorkingBytes(const Request& request);

// Throws kUsage or kInput if the engine's model can never answer it.
void CheckRequest(const Request& request, const Engine& engine);
// Takes the id as text, since a front end may meet one too large for any integer.
[[noreturn]] void FailOutsideVocabulary(std::string_view id, size_t vocabulary);

enum class Finish { kStop, kLength, kInterrupted, kFailed };

struct Answer {
  std::vector<TokenId> tokens;  // With the stop token, if one ended it.
  Finish finish = Finish::kInterrupted;
  std::optional<Error> error;  // Why, if it failed.
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of the prompt, those that were computed for another request.
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;  // Of those.
  // All that the engine did meanwhile, for other requests too.
  PhaseStats load;
  PhaseStats prefill;  // Up to the first token.
  PhaseStats decode;
};

}  // namespace sluice
