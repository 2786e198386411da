// One continuation of a prompt. It makes the scheduler's request, and collects the tokens, text and
// log probabilities that come back.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/generation/reply_text.h"
#include "engine/generation/token_score.h"
#include "engine/request.h"

namespace sluice::api {

class Reply {
 public:
  // `processor` and `opening` must outlive the reply. Throws Error for what the model cannot
  // honour.
  Reply(const TextProcessor& processor, const Opening& opening, Settings settings);
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  // The request reports to this reply, which must outlive it. Only one such request may be run.
  Request MakeRequest();
  void Finish(Answer answer);

  // Called for each token, and once more at the end. May be left empty.
  std::function<void(std::span<const OutputDelta>)> on_progress;

  const Opening& opening() const { return opening_; }
  // The tokens so far, including the stop token.
  const std::vector<TokenId>& tokens() const { return tokens_; }
  // The number of those tokens that belong to the reasoning.
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  OutputMessage message() const { return text_.message(); }
  // The log probabilities, if they were asked for. Those of the prompt begin with its second token.
  const std::vector<TokenScore>& scores() const { return scores_; }
  const std::vector<TokenScore>& prompt_scores() const { return prompt_scores_; }

  bool finished() const { return finished_; }
  // Whether the reply has failed or was cancelled.
  bool broke_off() const;

  // Valid only after Finish.
  const Answer& answer() const { return answer_; }
  // Returns "stop", "tool_calls", "length", "interrupted" or "error". Valid only after Finish.
  std::string_view finish_reason() const;
  // The stop string that ended the reply, or an empty string.
  const std::string& stop_string() const { return text_.stop_string(); }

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
