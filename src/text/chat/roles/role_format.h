// The chat format of ChatML and its like, in which a message is a marker, a role, its text and
// another marker. A RoleStyle supplies the markers, and what else differs between models.
#pragma once

#include "text/chat/chat_format.h"
#include "text/chat/roles/role_style.h"

namespace sluice {

// Among this format's control tokens, `open` and `separator` are those around a tool call, and
// `close` ends the reasoning.
class RoleFormat final : public ChatFormat {
 public:
  // Returns a marker that `style` needs and `tokenizer` lacks, or nothing if it has them all.
  static std::string MissingMarker(const Tokenizer& tokenizer, const RoleStyle& style);

  // MissingMarker must find none missing.
  RoleFormat(const Tokenizer& tokenizer, RoleStyle style);

  Syntax syntax() const override;
  const ControlTokens& control() const override { return control_; }
  Effort EffortFor(Effort asked) const override;
  ChatPrompt Compose(const ChatRequest& given) const override;
  ChatPrompt ComposeNextTurn(std::span<const TokenId> generated, const ChatMessage& user,
                             Effort effort) const override;
  void DropOldReasoning(std::vector<TokenId>& prompt) const override;
  TurnMarks FindMarks(std::span<const TokenId> prompt) const override;
  std::unique_ptr<TurnParser> NewParser(bool thinking, const ToolTypes* tools) const override;

 private:
  const Tokenizer& tokenizer_;
  RoleStyle style_;
  ControlTokens control_;
};

}  // namespace sluice
