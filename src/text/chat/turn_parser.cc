#include "text/chat/turn_parser.h"

#include "base/unique_key.h"

namespace sluice {

FinishReason TurnParser::finish_reason() const {
  if (!stopped_) return FinishReason::kLength;
  return message_.tool_calls.empty() ? FinishReason::kStop : FinishReason::kToolCalls;
}

void TurnParser::EmitCall(const std::string& name) {
  deltas_.push_back({OutputDelta::Kind::kCallStart, name, message_.tool_calls.size()});
  // Ids made from a call's name and index would repeat across turns, which traps agents in loops.
  message_.tool_calls.push_back({.id = "call_" + UniqueKey(), .name = name});
}

void TurnParser::RepeatReasoningAsContent() {
  Emit(OutputDelta::Kind::kContent,
       std::string_view(message_.reasoning).substr(settled_reasoning_bytes_));
  SettleReasoning();
}

void TurnParser::Emit(OutputDelta::Kind kind, std::string_view text) {
  if (text.empty()) return;
  OutputDelta delta{kind, std::string(text)};
  if (kind == OutputDelta::Kind::kCallArguments) {
    delta.call = message_.tool_calls.size() - 1;
    message_.tool_calls.back().arguments += text;
  } else {
    (kind == OutputDelta::Kind::kReasoning ? message_.reasoning : message_.content) += text;
  }
  deltas_.push_back(std::move(delta));
}

}  // namespace sluice
