#include "text/chat/kimi_k3/output_parser.h"

#include <utility>

#include <fmt/format.h>

#include "base/json/json.h"

namespace sluice {
namespace {

using Kind = OutputDelta::Kind;

bool IsBlankText(std::string_view text) { return text.find_first_not_of(" \t\r\n") == text.npos; }

}  // namespace

OutputParser::OutputParser(const Tokenizer& tokenizer, bool thinking)
    : control_(MarkupControlTokens(tokenizer)),
      reader_(tokenizer, control_),
      sink_(thinking ? Sink::kReasoning : Sink::kContent) {}

std::vector<OutputDelta> OutputParser::Push(TokenId id) {
  if (stopped_) return {};
  if (control_.IsStop(id)) {
    OnStep(reader_.Finish());
    OnText(utf8_.Finish());
    OnClose("message");
    stopped_ = true;
  } else {
    OnStep(reader_.Push(id));
  }
  return TakeDeltas();
}

std::vector<OutputDelta> OutputParser::Finish() {
  // A tag that was cut has no effect, or it might close a call or begin one with half a name.
  if (reader_.holds_text()) OnStep(reader_.Finish());
  OnText(utf8_.Finish());
  if (value_ == Value::kTyped) EmitArguments(std::exchange(typed_value_, {}));
  ReleaseStrayText();
  return TakeDeltas();
}

void OutputParser::OnStep(const MarkupReader::Step& step) {
  if (const std::optional<Tag>& tag = step.tag) {
    OnText(utf8_.Finish());
    // A tag's attributes show what it is even if the model took the wrong marker for it.
    const bool opens = tag->name() == "argument" ? tag->Attribute("key").has_value()
                                                 : tag->opens || tag->Attribute("tool").has_value();
    opens ? OnOpen(*tag) : OnClose(tag->name());
  }
  OnText(utf8_.Push(step.text));
}

void OutputParser::OnOpen(const Tag& tag) {
  const std::string_view name = tag.name();
  if (name == "think" || name == "response") {
    MoveTo(name == "think" ? Sink::kReasoning : Sink::kContent);
  } else if (name == "tools") {
    MoveTo(Sink::kNone);
  } else if (name == "call") {
    if (call_ == Call::kEmpty && tag.header == call_header_) return;  // The tag was repeated.
    MoveTo(Sink::kNone);
    StartCall(tag);
  } else if (name == "argument" || name == "json") {
    FinishValue();
    StartValue(tag);
  }
}

void OutputParser::OnClose(std::string_view name) {
  if (name == "think") {
    MoveTo(Sink::kContent);
  } else if (name == "response" || name == "message") {
    // In long conversations the model often answers without leaving its reasoning.
    if (sink_ == Sink::kReasoning) RepeatReasoningAsContent();
    MoveTo(Sink::kNone);
  } else if (name == "argument" || name == "json") {
    FinishValue();
  } else if ((name == "call" || name == "tools") && sink_ != Sink::kReasoning) {
    MoveTo(Sink::kNone);
  }
}

void OutputParser::MoveTo(Sink sink) {
  FinishCall();
  ReleaseStrayText();
  if (sink != Sink::kReasoning) SettleReasoning();
  sink_ = sink;
}

void OutputParser::ReleaseStrayText() {
  if (!IsBlankText(stray_)) Emit(Kind::kContent, stray_);
  stray_.clear();
}

void OutputParser::OnText(std::string_view text) {
  switch (sink_) {
    case Sink::kNone:
      stray_ += text;
      if (call_ == Call::kNone && !IsBlankText(text)) MoveTo(Sink::kContent);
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
  call_header_ = tag.header;
}

// A json element is the whole of the arguments, and what was streamed cannot be taken back. So in
// a call that mixes the two forms, the first wins. A value that no call can take stays text, on a
// line of its own after its key.
void OutputParser::StartValue(const Tag& tag) {
  const bool whole = tag.name() == "json";
  if (call_ != Call::kEmpty && (whole || call_ != Call::kMembers)) {
    const std::optional<std::string> key = tag.Attribute("key");
    OnText(key ? fmt::format("\n{}: ", *key) : "\n");
    return;
  }
  if (whole) {
    call_ = Call::kRawJson;
    value_ = Value::kRawJson;
  } else {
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
  if (sink_ == Sink::kValue) sink_ = Sink::kNone;
}

void OutputParser::FinishCall() {
  FinishValue();
  if (call_ == Call::kEmpty) EmitArguments("{}");
  if (call_ == Call::kMembers) EmitArguments("}");
  call_ = Call::kNone;
}

}  // namespace sluice
