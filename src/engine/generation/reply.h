#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/generation/reply_text.h"
#include "engine/generation/token_score.h"
#include "engine/request.h"

namespace sluice::api {

// One continuation of an opening: the engine's request for it, and what became of that.
class Reply {
 public:
  // The lexicon and the opening must outlive it. Throws Error for what the model cannot honour.
  Reply(const TextProcessor& processor, const Opening& opening, Settings settings);
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  // It reports to this reply, which must outlive it. Only one may be run.
  Request MakeRequest();
  void Finish(Answer answer);

  // Called for each token, and once more at the end. May be left empty.
  std::function<void(std::span<const OutputDelta>)> on_progress;

  const Opening& opening() const { return opening_; }
  // So far, with the stop token.
  const std::vector<TokenId>& tokens() const { return tokens_; }
  size_t reasoning_tokens() const { return reasoning_tokens_; }  // Of those.
  OutputMessage message() const { return text_.message(); }
  // If they were asked for. Those of the prompt begin with its second token.
  const std::vector<TokenScore>& scores() const { return scores_; }
  const std::vector<TokenScore>& prompt_scores() const { return prompt_scores_; }

  bool finished() const { return finished_; }
  // It has failed, or was cancelled.
  bool broke_off() const;

  // After Finish.
  const Answer& answer() const { return answer_; }
  // "stop", "tool_calls", "length", "interrupted" or "error".
  std::string_view finish_reason() const;
  const std::string& stop_string() const { return text_.stop_string(); }  // Empty if none ended it.

 private:
  void Push(TokenId id, std::span<const float> logits);

  const TextProcessor& processor_;
  const Opening& opening_;
  Settings settings_;
  ReplyText text_;
  std::vector<TokenId> tokens_;
  std::vector<TokenScore> scores_;
  std::vector<TokenScore> prompt_scores_;
  size_t reasoning_tokens_ = 0;
  Answer answer_;
  bool finished_ = false;
};

}  // namespace sluice::api
