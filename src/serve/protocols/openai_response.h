// Writes the whole, unstreamed response of OpenAI's Chat Completions and Completions APIs.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include "engine/generation/reply_group.h"
#include "serve/protocols/fault.h"
#include "serve/protocols/openai_request.h"

namespace sluice::api {

// Makes the JSON a piece at a time. With log probabilities its text is ten times as large as the
// replies, and as JSON values it would be eighty times as large.
class OpenAiBody {
 public:
  // `group` must be done, and have no error. It and `processor` must outlive the body. The id is
  // made from `key`, and `model` is used if the request named none.
  OpenAiBody(OpenAiForm form, const ReplyGroup& group, const TextProcessor& processor,
             std::string_view key, std::string_view model);
  OpenAiBody(const OpenAiBody&) = delete;
  OpenAiBody& operator=(const OpenAiBody&) = delete;

  // Returns the next piece, or an empty string after the last.
  std::string Next();

 private:
  // Stands for `count` pieces, each of which is made only when its turn has come.
  struct Run {
    size_t count;
    std::function<std::string(size_t index)> piece;
    size_t done = 0;
  };

  void QueueText(std::string text);
  void QueueArray(size_t count, std::function<Values(size_t index)> item);
  void QueueChoice(size_t index);
  void QueueScores(const Reply& reply);
  void QueueEnd();

  OpenAiForm form_;
  const ReplyGroup& group_;
  const TextProcessor& processor_;
  std::deque<Run> runs_;
  size_t queued_choices_ = 0;
};

// Returns the members that a response and each chunk of a stream begin with. `choices` is empty.
Values OpenAiHead(const OpenAiForm& form, std::string_view key, std::string_view model);
Values ToolCallJson(const OpenAiForm& form, const ToolCall& call);
std::string_view OpenAiFinishReason(const OpenAiForm& form, const Reply& reply);
Values OpenAiUsage(const Usage& usage);

}  // namespace sluice::api
