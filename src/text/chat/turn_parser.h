// The base class of the streaming parsers, which split a model's tokens into reasoning, content and
// tool calls.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/chat/chat_request.h"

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
  size_t call = 0;   // For kCallStart and kCallArguments: the call's index in tool_calls.
};

enum class FinishReason { kStop, kToolCalls, kLength };

// Reads one turn of the model's output as it is generated. Any sequence of ids is accepted, and no
// text is lost: what the markup leaves without a place becomes content. Its tokenizer must outlive
// it. One thread at a time may use it.
class TurnParser {
 public:
  virtual ~TurnParser() = default;

  // Reads `id`, and returns what it adds to the message. A stop token finishes whatever is open,
  // and ids after it are ignored.
  virtual std::vector<OutputDelta> Push(TokenId id) = 0;
  // Ends the output. Without a stop token, an open call gets no closing quote or brace, so that no
  // client runs it by mistake.
  virtual std::vector<OutputDelta> Finish() = 0;
  // Whether the model is inside its reasoning now.
  virtual bool reasoning() const = 0;

  bool stopped() const { return stopped_; }
  const OutputMessage& message() const { return message_; }
  // Returns kLength until a stop token has come.
  FinishReason finish_reason() const;

 protected:
  // Emit and EmitCall are the only ways to add to the message, so the deltas cannot differ from it.
  void Emit(OutputDelta::Kind kind, std::string_view text);
  void EmitCall(const std::string& name);
  // Call this if the model has answered without leaving its reasoning. What was streamed cannot be
  // taken back, so the reasoning since the last SettleReasoning is given again, as content.
  void RepeatReasoningAsContent();
  void SettleReasoning() { settled_reasoning_bytes_ = message_.reasoning.size(); }
  std::vector<OutputDelta> TakeDeltas() { return std::exchange(deltas_, {}); }

  bool stopped_ = false;

 private:
  OutputMessage message_;
  std::vector<OutputDelta> deltas_;
  size_t settled_reasoning_bytes_ = 0;
};

}  // namespace sluice
