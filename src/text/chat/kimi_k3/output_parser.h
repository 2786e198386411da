// Parses the assistant's turn in Kimi K3's chat format, and rebuilds each tool call's arguments as
// JSON.
#pragma once

#include <string>
#include <string_view>

#include "base/utf8.h"
#include "text/chat/kimi_k3/markup.h"
#include "text/chat/turn_parser.h"

namespace sluice {

class OutputParser final : public TurnParser {
 public:
  // `thinking` says whether the prompt opened the reasoning, rather than the response.
  // Throws kCheckpoint if the tokenizer lacks the format's control tokens.
  OutputParser(const Tokenizer& tokenizer, bool thinking);

  std::vector<OutputDelta> Push(TokenId id) override;
  std::vector<OutputDelta> Finish() override;
  bool reasoning() const override { return sink_ == Sink::kReasoning; }

 private:
  // Where text goes. With kNone the markup has no place for any, so anything but blanks is a
  // mistake of the model's.
  enum class Sink { kNone, kReasoning, kContent, kValue };
  // What the open call has had so far.
  enum class Call { kNone, kEmpty, kMembers, kRawJson };
  // The kind of the open call's open value.
  enum class Value { kNone, kString, kTyped, kRawJson };

  void OnStep(const MarkupReader::Step& step);
  void OnOpen(const Tag& tag);
  void OnClose(std::string_view name);
  void OnText(std::string_view text);

  void MoveTo(Sink sink);
  void ReleaseStrayText();

  void StartCall(const Tag& tag);
  void StartValue(const Tag& tag);
  void FinishValue();
  void FinishCall();

  void EmitArguments(std::string_view text) { Emit(OutputDelta::Kind::kCallArguments, text); }

  ControlTokens control_;
  MarkupReader reader_;
  Utf8Decoder utf8_;

  Sink sink_;
  Call call_ = Call::kNone;
  Value value_ = Value::kNone;
  // A value that is no string, held until its end shows whether it is JSON.
  std::string typed_value_;
  std::string call_header_;  // The header of the open call's tag.
  // Text that arrived while the sink was kNone. It waits while it is blank, or while a call's
  // arguments are being streamed.
  std::string stray_;
};

}  // namespace sluice
