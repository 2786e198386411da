// Parses the assistant's turn in a RoleFormat. The line ends around a marker belong to the marker,
// and are left out of the text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"
#include "text/chat/chat_format.h"

namespace sluice {

class RoleParser final : public TurnParser {
 public:
  // With `thinking`, the turn begins in the reasoning, whether the prompt or the model opens it.
  RoleParser(const Tokenizer& tokenizer, const ControlTokens& control, bool thinking);

  std::vector<OutputDelta> Push(TokenId id) override;
  std::vector<OutputDelta> Finish() override;
  bool reasoning() const override { return part_ == Part::kReasoning; }

 private:
  // A call is read in three parts: up to its arguments, the arguments, and what follows them.
  enum class Part { kReasoning, kContent, kCallHead, kArguments, kCallTail };

  // Follows the nesting of a JSON value, to find its end.
  struct JsonNesting {
    // Returns the offset of the bracket that closes the value, or npos if `text` lacks it.
    size_t Advance(std::string_view text);

    int depth = 0;
    bool in_string = false;
    bool escaped = false;
  };

  void Read(TokenId id);
  void Stop();
  void Defer(TokenId id);
  bool DeferredMakesCall() const;
  void ReadDeferredAsText();

  void OnText(std::string_view text);
  // Emits all of `held_` but its last `kept` bytes.
  void Release(OutputDelta::Kind kind, size_t kept);
  void ReadCallHead();
  void ReadWholeCall();
  std::string_view TextAfterCall() const;
  void EndPart(Part next);

  const Tokenizer& tokenizer_;
  ControlTokens control_;
  std::optional<TokenId> think_, end_think_;
  Utf8Decoder utf8_;
  Part part_;
  bool after_marker_ = false;
  // Whether a line end was dropped since reasoning or content was last emitted.
  bool dropped_line_end_ = false;
  std::string held_;
  JsonNesting arguments_;
  // What the model wrote from a <tool_call> within its reasoning on. It is a call if the turn ends
  // without </think>, and otherwise part of the reasoning.
  std::vector<TokenId> deferred_;
  bool deferred_starts_object_ = false;
};

}  // namespace sluice
