#include "text/output_parser.h"

#include <utility>

#include <fmt/core.h>

#include "base/unique_key.h"
#include "text/json.h"

namespace sluice {
namespace {

using Kind = OutputDelta::Kind;

// Ids made from a call's name and index would repeat across turns, which traps agents in loops.
std::string RandomCallId() { return "call_" + UniqueKey(); }

}  // namespace

std::string_view FinishReasonName(FinishReason reason) {
  constexpr std::string_view kNames[] = {"stop", "tool_calls", "length"};
  return kNames[static_cast<int>(reason)];
}

OutputParser::OutputParser(const Tokenizer& tokenizer, bool thinking)
    : control_(tokenizer),
      reader_(tokenizer, control_),
      sink_(thinking ? Sink::kReasoning : Sink::kContent) {}

std::vector<OutputDelta> OutputParser::Push(TokenId id) {
  if (stopped_) return {};
  if (control_.IsStop(id)) {
    OnText(utf8_.Finish());
    FinishCall();
    stopped_ = true;
  } else if (const MarkupReader::Step step = reader_.Push(id); step.tag) {
    OnText(utf8_.Finish());
    if (step.tag->opens) {
      OnOpen(*step.tag);
    } else {
      OnClose(step.tag->name());
    }
  } else {
    OnText(utf8_.Push(step.text));
  }
  return std::exchange(deltas_, {});
}

std::vector<OutputDelta> OutputParser::Finish() {
  OnText(utf8_.Finish());
  return std::exchange(deltas_, {});
}

FinishReason OutputParser::finish_reason() const {
  if (!stopped_) return FinishReason::kLength;
  return message_.tool_calls.empty() ? FinishReason::kStop : FinishReason::kToolCalls;
}

void OutputParser::OnOpen(const Tag& tag) {
  const std::string_view name = tag.name();
  if (name == "think" || name == "response") {
    FinishCall();
    sink_ = name == "think" ? Sink::kReasoning : Sink::kContent;
  } else if (name == "tools") {
    FinishCall();
  } else if (name == "call") {
    FinishCall();
    StartCall(tag);
  } else if ((name == "argument" || name == "json") && call_ != Call::kNone) {
    FinishValue();
    StartValue(tag);
  }
}

void OutputParser::OnClose(std::string_view name) {
  if (name == "think") {
    FinishCall();
    sink_ = Sink::kContent;
  } else if (name == "response") {
    // In long conversations the model often answers without leaving its reasoning.
    if (sink_ == Sink::kReasoning) {
      Emit(Kind::kContent, std::string_view(message_.reasoning).substr(reasoning_copied_));
      reasoning_copied_ = message_.reasoning.size();
    }
    sink_ = Sink::kNone;
  } else if (name == "argument" || name == "json") {
    FinishValue();
  } else if (name == "call" || name == "tools" || name == "message") {
    FinishCall();
  }
}

void OutputParser::OnText(std::string_view text) {
  switch (sink_) {
    case Sink::kNone:
      break;
    case Sink::kReasoning:
      Emit(Kind::kReasoning, text);
      break;
    case Sink::kContent:
      Emit(Kind::kContent, text);
      break;
    case Sink::kValue:
      if (value_ == Value::kString) EmitArguments(EscapeJson(text));
      if (value_ == Value::kTyped) typed_value_ += text;
      if (value_ == Value::kRawJson) EmitArguments(text);
      break;
  }
}

void OutputParser::StartCall(const Tag& tag) {
  const std::string name = tag.Attribute("tool").value_or("");
  if (name.empty()) return;
  deltas_.push_back({Kind::kCallStart, name, message_.tool_calls.size()});
  message_.tool_calls.push_back({.id = RandomCallId(), .name = name});
  call_ = Call::kEmpty;
}

// A json element is the whole of the arguments, and what was streamed cannot be taken back. So in
// a call that mixes the two forms, the first wins.
void OutputParser::StartValue(const Tag& tag) {
  if (tag.name() == "json") {
    if (call_ != Call::kEmpty) return;
    call_ = Call::kRawJson;
    value_ = Value::kRawJson;
  } else {
    if (call_ == Call::kRawJson) return;
    const bool is_string = tag.Attribute("type").value_or("string") == "string";
    EmitArguments(fmt::format("{}{}:{}", call_ == Call::kEmpty ? '{' : ',',
                              QuoteJson(tag.Attribute("key").value_or("")), is_string ? "\"" : ""));
    call_ = Call::kMembers;
    value_ = is_string ? Value::kString : Value::kTyped;
  }
  sink_ = Sink::kValue;
}

void OutputParser::FinishValue() {
  if (value_ == Value::kString) EmitArguments("\"");
  if (value_ == Value::kTyped) {
    const std::string text = std::exchange(typed_value_, {});
    EmitArguments(IsJson(text) ? text : QuoteJson(text));
  }
  value_ = Value::kNone;
  sink_ = Sink::kNone;
}

void OutputParser::FinishCall() {
  FinishValue();
  if (call_ == Call::kEmpty) EmitArguments("{}");
  if (call_ == Call::kMembers) EmitArguments("}");
  call_ = Call::kNone;
}

void OutputParser::Emit(Kind kind, std::string_view text) {
  if (text.empty()) return;
  OutputDelta delta{kind, std::string(text)};
  if (kind == Kind::kCallArguments) {
    delta.call = message_.tool_calls.size() - 1;
    message_.tool_calls.back().arguments += text;
  } else {
    (kind == Kind::kReasoning ? message_.reasoning : message_.content) += text;
  }
  deltas_.push_back(std::move(delta));
}

}  // namespace sluice
