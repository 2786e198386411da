#include "text/output_parser.h"

#include <utility>

#include <fmt/format.h>

#include "text/json.h"

namespace sluice {
namespace {

using Kind = OutputDelta::Kind;

}  // namespace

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
  return TakeDeltas();
}

std::vector<OutputDelta> OutputParser::Finish() {
  OnText(utf8_.Finish());
  return TakeDeltas();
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
      Emit(Kind::kContent, std::string_view(message().reasoning).substr(reasoning_copied_));
      reasoning_copied_ = message().reasoning.size();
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
  EmitCall(name);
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

}  // namespace sluice
