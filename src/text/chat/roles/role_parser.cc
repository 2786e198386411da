#include "text/chat/roles/role_parser.h"

#include <algorithm>
#include <utility>

#include "base/json/json.h"

namespace sluice {
namespace {

constexpr std::string_view kCallBlanks = " \t\r\n";

size_t TrailingRun(std::string_view text, std::string_view characters) {
  return text.size() - (text.find_last_not_of(characters) + 1);
}

// Removes leading blanks from `text`, and then `word` if it comes next. Returns whether it did.
bool SkipWord(std::string_view& text, std::string_view word) {
  text.remove_prefix(std::min(text.find_first_not_of(kCallBlanks), text.size()));
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

}  // namespace

size_t RoleParser::JsonNesting::Advance(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      in_string = escaped || c != '"';
      escaped = !escaped && c == '\\';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return i;
    }
  }
  return text.npos;
}

RoleParser::RoleParser(const Tokenizer& tokenizer, const ControlTokens& control, bool thinking)
    : tokenizer_(tokenizer),
      control_(control),
      think_(tokenizer.FindSpecial("<think>")),
      end_think_(tokenizer.FindSpecial("</think>")),
      part_(thinking ? Part::kReasoning : Part::kContent) {}

std::vector<OutputDelta> RoleParser::Push(TokenId id) {
  if (stopped_) return {};
  if (control_.IsStop(id)) {
    Stop();
  } else if (id == end_think_) {
    ReadDeferredAsText();
    Read(id);
  } else if (!deferred_.empty() || (reasoning() && id == control_.open && id != kNoToken)) {
    Defer(id);
  } else {
    Read(id);
  }
  return TakeDeltas();
}

std::vector<OutputDelta> RoleParser::Finish() {
  ReadDeferredAsText();
  OnText(utf8_.Finish());
  if (part_ == Part::kContent || part_ == Part::kCallHead) Release(OutputDelta::Kind::kContent, 0);
  // A call that was cut keeps its last brace back, unless the model had gone on to other text.
  if (part_ == Part::kCallTail && !TextAfterCall().empty()) EndPart(Part::kContent);
  return TakeDeltas();
}

void RoleParser::Read(TokenId id) {
  const bool in_call = !reasoning() && part_ != Part::kContent;
  // A marker within a string of the arguments is part of that string, as in code that mentions it.
  const bool quoted = part_ == Part::kArguments && arguments_.in_string && id != control_.separator;
  if (!tokenizer_.IsSpecial(id) || quoted) {
    OnText(utf8_.Push(tokenizer_.Bytes(id)));
  } else if (id == think_) {
    EndPart(Part::kReasoning);
  } else if (id == end_think_ || (in_call && id == control_.separator)) {
    EndPart(Part::kContent);
  } else if (id == control_.open) {
    EndPart(Part::kCallHead);
  }
}

void RoleParser::Stop() {
  if (DeferredMakesCall()) {
    for (const TokenId id : std::exchange(deferred_, {})) Read(id);
  }
  ReadDeferredAsText();
  OnText(utf8_.Finish());
  if (reasoning()) RepeatReasoningAsContent();
  if (part_ == Part::kContent) Release(OutputDelta::Kind::kContent, 0);
  EndPart(Part::kContent);
  stopped_ = true;
}

// If no object follows the marker, the model only mentions it, and the reasoning streams on.
void RoleParser::Defer(TokenId id) {
  if (deferred_.empty()) deferred_starts_object_ = false;
  deferred_.push_back(id);
  if (deferred_starts_object_ || tokenizer_.IsSpecial(id)) return;
  std::string_view text = tokenizer_.Bytes(id);
  deferred_starts_object_ = SkipWord(text, "{");
  if (!deferred_starts_object_ && !text.empty()) ReadDeferredAsText();
}

bool RoleParser::DeferredMakesCall() const {
  if (deferred_.empty()) return false;
  RoleParser scratch(tokenizer_, control_, /*thinking=*/false);
  for (const TokenId id : deferred_) scratch.Read(id);
  scratch.EndPart(Part::kContent);
  return !scratch.message().tool_calls.empty();
}

void RoleParser::ReadDeferredAsText() {
  for (const TokenId id : std::exchange(deferred_, {})) OnText(utf8_.Push(tokenizer_.Bytes(id)));
}

void RoleParser::OnText(std::string_view text) {
  if (after_marker_) {
    dropped_line_end_ |= text.starts_with('\n');
    text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  }
  after_marker_ &= text.empty();
  size_t known = held_.size();
  held_ += text;
  if (part_ == Part::kCallHead) {
    ReadCallHead();
    known = 0;
  }
  if (part_ == Part::kArguments) {
    const size_t end = arguments_.Advance(std::string_view(held_).substr(known));
    if (end != held_.npos) part_ = Part::kCallTail;
    Release(OutputDelta::Kind::kCallArguments,
            end != held_.npos ? held_.size() - known - end : TrailingRun(held_, kCallBlanks));
  } else if (reasoning() || part_ == Part::kContent) {
    Release(reasoning() ? OutputDelta::Kind::kReasoning : OutputDelta::Kind::kContent,
            TrailingRun(held_, "\n"));
  }
}

void RoleParser::Release(OutputDelta::Kind kind, size_t kept) {
  if (kept == held_.size()) return;
  // Two stretches of one field that a marker's line ends kept apart must not run together.
  if (kind != OutputDelta::Kind::kCallArguments && std::exchange(dropped_line_end_, false)) {
    const std::string& field = reasoning() ? message().reasoning : message().content;
    if (!field.empty() && TrailingRun(field, kCallBlanks) == 0) Emit(kind, "\n");
  }
  Emit(kind, std::string_view(held_).substr(0, held_.size() - kept));
  held_.erase(0, held_.size() - kept);
}

void RoleParser::ReadCallHead() {
  std::string_view rest = held_;
  if (!SkipWord(rest, "{") || !SkipWord(rest, R"("name")") || !SkipWord(rest, ":") ||
      !SkipWord(rest, "\""))
    return;
  const std::string_view name = rest.substr(0, rest.find_first_of("\"\\"));
  rest.remove_prefix(name.size());
  if (name.empty() || !SkipWord(rest, "\"") || !SkipWord(rest, ",") ||
      !SkipWord(rest, R"("arguments")") || !SkipWord(rest, ":") || !SkipWord(rest, "{")) {
    return;
  }
  EmitCall(std::string(name));
  held_ = '{' + std::string(rest);
  part_ = Part::kArguments;
  arguments_ = {};
}

// A call that does not begin with its name and then its arguments is parsed whole, or else is text.
void RoleParser::ReadWholeCall() {
  const Json call = IsJson(held_) ? ParseJson(held_) : Json();
  if (call["name"].text().empty())
    return Release(OutputDelta::Kind::kContent, TrailingRun(held_, "\n"));
  // Models also call the arguments "parameters", or put them beside the name.
  const std::string_view key = call["arguments"].is_null() ? "parameters" : "arguments";
  std::vector<Json::Member> others = call.members();
  std::erase_if(others, [&](const Json::Member& each) {
    return each.key == "name" || each.key == key || each.key == "arguments" ||
           (each.key == "type" && each.value.text() == "function");
  });
  const Json arguments = call[key].is_null() ? Json::Object(std::exchange(others, {})) : call[key];
  EmitCall(call["name"].text());
  Emit(OutputDelta::Kind::kCallArguments, arguments.type() == Json::Type::kString
                                              ? arguments.text()
                                              : PrintJson(arguments, JsonStyle::kSpaced));
  held_ = others.empty() ? "" : PrintJson(Json::Object(std::move(others)), JsonStyle::kSpaced);
  Release(OutputDelta::Kind::kContent, 0);
}

// In kCallTail, what is held begins with the last brace of the arguments, and then the call's own.
std::string_view RoleParser::TextAfterCall() const {
  std::string_view rest = std::string_view(held_).substr(1);
  if (SkipWord(rest, "}")) SkipWord(rest, "");
  return rest;
}

void RoleParser::EndPart(Part next) {
  OnText(utf8_.Finish());
  if (part_ == Part::kCallHead) ReadWholeCall();
  if (part_ == Part::kCallTail) {
    Emit(OutputDelta::Kind::kCallArguments, held_.substr(0, 1));
    held_ = std::string(TextAfterCall());
    dropped_line_end_ = true;
    Release(OutputDelta::Kind::kContent, TrailingRun(held_, "\n"));
  }
  if (next != Part::kReasoning) SettleReasoning();
  dropped_line_end_ |= !held_.empty();
  held_.clear();
  part_ = next;
  after_marker_ = true;
}

}  // namespace sluice
