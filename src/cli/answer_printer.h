#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/output_parser.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace sluice::cli {

// Turns generated tokens into text as they come, and shows it: the answer on standard output, and
// reasoning and tool calls beside it on standard error.
class AnswerPrinter {
 public:
  struct Options {
    const Tokenizer* tokenizer = nullptr;  // Without one it shows the ids, and there is no text.
    bool chat = false;                     // The tokens are a turn in the chat format.
    bool thinking = false;
    std::vector<TokenId> hidden;  // Stop tokens, which are no part of a raw text.
    bool silent = false;
  };

  explicit AnswerPrinter(Options options);

  void Push(TokenId id);
  // Ends the last line.
  void Finish();

  const OutputMessage& message() const { return parser_ ? parser_->message() : raw_message_; }

 private:
  enum class Channel { kAnswer, kAside };

  void Show(const std::vector<OutputDelta>& deltas);
  void ShowRaw(const std::string& text);
  void Show(Channel channel, std::string_view text);
  void EndLine();

  Options options_;
  std::optional<OutputParser> parser_;
  Utf8Decoder decoder_;
  OutputMessage raw_message_;
  std::optional<Channel> open_line_;
};

}  // namespace sluice::cli
