// The chat format of DeepSeek-V4, which DeepSeek publishes as Python and not as a template. Only
// the user's and the assistant's turns begin with a marker, and only the assistant's end with one.
#pragma once

#include "text/chat/chat_format.h"

namespace sluice {

// Among this format's control tokens, `open` is the marker within each tag of a tool call, and
// `close` ends the reasoning.
class DeepSeekFormat final : public ChatFormat {
 public:
  // Throws kCheckpoint if the tokenizer lacks one of the format's markers.
  explicit DeepSeekFormat(const Tokenizer& tokenizer);

  Syntax syntax() const override { return Syntax::kDsml; }
  const ControlTokens& control() const override { return control_; }
  Effort EffortFor(Effort asked) const override;
  ChatPrompt Compose(const ChatRequest& request) const override;
  void CheckAnswerable(const ChatRequest& request) const override;
  ChatPrompt ComposeNextTurn(std::span<const TokenId> generated, const ChatMessage& user,
                             Effort effort) const override;
  void DropOldReasoning(std::vector<TokenId>& prompt) const override;
  TurnMarks FindMarks(std::span<const TokenId> prompt) const override;
  std::unique_ptr<TurnParser> NewParser(bool thinking, const ToolTypes* tools) const override;

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
  TokenId user_, assistant_, think_;
};

}  // namespace sluice
