#include "engine/generation/reply.h"

#include <algorithm>
#include <optional>

#include "engine/generation/prompt_breakpoints.h"
#include "engine/generation/query_memory.h"

namespace sluice::api {
namespace {

// Constrains sampling to the opening's grammar. It makes its filter at the first token, so that a
// waiting request takes no memory for one.
class GrammarProcessor final : public LogitsProcessor {
 public:
  GrammarProcessor(const TextProcessor& processor, const Opening& opening)
      : tokens_(processor.sorted()), opening_(opening) {}

  void Restrict(std::span<float> logits) override { Filter().Restrict(logits); }
  void Push(TokenId token) override { Filter().Push(token); }
  std::vector<TokenId> Forced() override {
    return {Filter().forced().begin(), Filter().forced().end()};
  }
  uint64_t max_bytes() const override {
    return filter_ ? filter_->max_bytes() : Matcher::kCacheBytes;
  }

 private:
  TokenFilter& Filter() {
    return filter_ ? *filter_
                   : filter_.emplace(tokens_, opening_.grammar, opening_.thinking_budget);
  }

  const SortedTokens& tokens_;
  const Opening& opening_;
  std::optional<TokenFilter> filter_;
};

}  // namespace

Reply::Reply(const TextProcessor& processor, const Opening& opening, Settings settings)
    : processor_(processor),
      opening_(opening),
      settings_(std::move(settings)),
      text_(processor, opening, settings_.stop_strings) {
  CheckSettings(settings_);
  if (settings_.ignore_eos) return;
  settings_.stop_tokens.insert(settings_.stop_tokens.end(), processor.end_tokens().begin(),
                               processor.end_tokens().end());
}

Request Reply::MakeRequest() {
  Request request = {.prompt = opening_.ids,
                     .images = opening_.images,
                     .max_tokens = settings_.max_tokens,
                     .stop_tokens = settings_.stop_tokens,
                     .sampling = settings_.sampling};
  SetBreakpoints(processor_, opening_, request);
  if (opening_.grammar)
    request.logits_processor = std::make_shared<GrammarProcessor>(processor_, opening_);
  if (settings_.max_tokens == size_t{0}) {
    request.max_tokens = 1;
  } else {
    request.on_draw = [this](TokenId id, std::span<const float> logits) { Push(id, logits); };
    request.complete = [this] { return text_.met_stop_string(); };
  }
  if (settings_.score_prompt && settings_.alternatives) {
    request.prompt_result_bytes = PromptScoreBytes(opening_, settings_);
    request.on_logits = [this, count = *settings_.alternatives](size_t position,
                                                                std::span<const float> logits) {
      if (position + 1 >= opening_.ids.size()) return;
      CheckLogits(logits, position);
      prompt_scores_.push_back(ScoreToken(opening_.ids[position + 1], logits, count));
    };
  }
  return request;
}

void Reply::Push(TokenId id, std::span<const float> logits) {
  tokens_.push_back(id);
  if (text_.reasoning()) ++reasoning_tokens_;
  if (settings_.alternatives) scores_.push_back(ScoreToken(id, logits, *settings_.alternatives));
  const std::vector<OutputDelta> deltas =
      text_.Push(id, std::ranges::count(settings_.stop_tokens, id) != 0);
  if (on_progress) on_progress(deltas);
}

void Reply::Finish(Answer answer) {
  answer_ = std::move(answer);
  finished_ = true;
  const std::vector<OutputDelta> deltas = text_.Finish();
  if (on_progress) on_progress(deltas);
}

bool Reply::broke_off() const {
  return finished_ && (answer_.finish == Finish::kInterrupted || answer_.finish == Finish::kFailed);
}

std::string_view Reply::finish_reason() const {
  if (answer_.finish == Finish::kInterrupted) return "interrupted";
  if (answer_.finish == Finish::kFailed) return "error";
  if (tokens_.empty()) return "length";
  // A client takes "stop" to mean that the schema holds.
  if (opening_.is_structured && std::ranges::count(processor_.end_tokens(), tokens_.back()) == 0)
    return "length";
  if (text_.met_stop_string()) return "stop";
  if (answer_.finish == Finish::kLength) return "length";
  return text_.calls_tools() ? "tool_calls" : "stop";
}

}  // namespace sluice::api
