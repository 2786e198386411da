// Kimi K3's chat format: writes a conversation as the tags of markup.h.
#pragma once

#include "text/chat/chat_format.h"
#include "text/chat/kimi_k3/markup.h"
#include "text/chat/kimi_k3/output_parser.h"

namespace sluice {

class ChatEncoder final : public ChatFormat {
 public:
  // Throws kCheckpoint if the tokenizer lacks the format's control tokens.
  explicit ChatEncoder(const Tokenizer& tokenizer)
      : tokenizer_(tokenizer), control_(MarkupControlTokens(tokenizer)) {}

  Syntax syntax() const override { return Syntax::kTags; }
  const ControlTokens& control() const override { return control_; }
  bool has_images() const override { return true; }
  // Throws kInput if there is no telling which tool a result came from.
  ChatPrompt Compose(const ChatRequest& request) const override;
  ChatPrompt ComposeNextTurn(std::span<const TokenId> generated, const ChatMessage& user,
                             Effort effort) const override;
  TurnMarks FindMarks(std::span<const TokenId> prompt) const override;
  std::unique_ptr<TurnParser> NewParser(bool thinking, const ToolTypes* /*tools*/) const override {
    return std::make_unique<OutputParser>(tokenizer_, thinking);
  }

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
};

}  // namespace sluice
