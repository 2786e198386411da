#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/chat_request.h"
#include "text/markup.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace sluice {

// The assistant's turn. All of it is valid UTF-8.
struct OutputMessage {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> tool_calls;

  bool operator==(const OutputMessage&) const = default;
};

// An addition to the message. Appending the deltas in order gives exactly the message.
// Nothing comes between a call's start and the last of its arguments.
struct OutputDelta {
  enum class Kind { kReasoning, kContent, kCallStart, kCallArguments };

  Kind kind;
  std::string text;  // Whole characters, never empty. For kCallStart, the tool's name.
  size_t call = 0;   // For the last two kinds: the index in tool_calls, where the call's id is.
};

enum class FinishReason { kStop, kToolCalls, kLength };

// "stop", "tool_calls" or "length".
std::string_view FinishReasonName(FinishReason reason);

// Reads one turn of the model's output as it is generated. Any sequence of ids is accepted.
// The tokenizer must outlive it. One thread at a time.
class OutputParser {
 public:
  // `thinking` says whether the prompt opened the reasoning, rather than the response.
  // Throws kCheckpoint if the tokenizer lacks the format's control tokens.
  OutputParser(const Tokenizer& tokenizer, bool thinking);

  // A stop token finishes whatever is open. Ids after it are ignored.
  std::vector<OutputDelta> Push(TokenId id);
  // Ends the output. Without a stop token, an open call gets no closing quote or brace, so that no
  // client runs it by mistake.
  std::vector<OutputDelta> Finish();

  bool stopped() const { return stopped_; }
  bool reasoning() const { return sink_ == Sink::kReasoning; }
  const OutputMessage& message() const { return message_; }
  // kLength until a stop token has come.
  FinishReason finish_reason() const;

 private:
  // Where text goes.
  enum class Sink { kNone, kReasoning, kContent, kValue };
  // What the open call has had so far.
  enum class Call { kNone, kEmpty, kMembers, kRawJson };
  // The open value of that call.
  enum class Value { kNone, kString, kTyped, kRawJson };

  void OnOpen(const Tag& tag);
  void OnClose(std::string_view name);
  void OnText(std::string_view text);

  void StartCall(const Tag& tag);
  void StartValue(const Tag& tag);
  void FinishValue();
  void FinishCall();

  // The only way that text enters the message, so the deltas cannot differ from it.
  void Emit(OutputDelta::Kind kind, std::string_view text);
  void EmitArguments(std::string_view text) { Emit(OutputDelta::Kind::kCallArguments, text); }

  ControlTokens control_;
  MarkupReader reader_;
  Utf8Decoder utf8_;

  Sink sink_;
  Call call_ = Call::kNone;
  Value value_ = Value::kNone;
  std::string typed_value_;      // Held until its end shows whether it is JSON.
  size_t reasoning_copied_ = 0;  // Bytes that have also been given as content.
  bool stopped_ = false;

  OutputMessage message_;
  std::vector<OutputDelta> deltas_;
};

}  // namespace sluice
