// The streaming detokenizer: turns one reply's tokens into reasoning, content and tool calls as
// they come. Stop strings apply to the content alone. Without a tokenizer there is no text.
#pragma once

#include <string>
#include <vector>

#include "base/utf8.h"
#include "engine/generation/query.h"
#include "text/chat/stop_strings.h"
#include "text/chat/turn_parser.h"

namespace sluice::api {

// `processor` and `opening` must outlive it.
class ReplyText {
 public:
  ReplyText(const TextProcessor& processor, const Opening& opening,
            std::vector<std::string> stop_strings);

  // Returns the text that `id` completes. `last` marks a stop token, which is left out of plain
  // text.
  std::vector<OutputDelta> Push(TokenId id, bool last);
  // Returns the text that was still held back.
  std::vector<OutputDelta> Finish();

  bool met_stop_string() const { return stops_.stopped(); }
  const std::string& stop_string() const { return stops_.found(); }
  bool reasoning() const { return parser_ && parser_->reasoning(); }
  // Whether there are tool calls, and the model has closed them.
  bool calls_tools() const;
  OutputMessage message() const;

 private:
  std::vector<OutputDelta> Filter(std::vector<OutputDelta> deltas);
  void AddContent(std::string text, std::vector<OutputDelta>& deltas);

  const Tokenizer* tokenizer_;
  std::unique_ptr<TurnParser> parser_;
  Utf8Decoder decoder_;
  StopStrings stops_;
  std::string content_;
};

}  // namespace sluice::api
