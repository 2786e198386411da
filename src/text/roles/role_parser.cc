#include "text/roles/role_parser.h"

#include <algorithm>

namespace sluice {
namespace {

constexpr std::string_view kCallBlanks = " \t\r\n";

size_t TrailingRun(std::string_view text, std::string_view characters) {
  return text.size() - (text.find_last_not_of(characters) + 1);
}

// Blanks may precede it.
bool SkipWord(std::string_view& text, std::string_view word) {
  text.remove_prefix(std::min(text.find_first_not_of(kCallBlanks), text.size()));
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

}  // namespace

std::vector<OutputDelta> RoleParser::Push(TokenId id) {
  if (stopped_) return {};
  const bool in_call = part_ == Part::kCallHead || part_ == Part::kArguments;
  if (control_.IsStop(id)) {
    if (!in_call) OnText(utf8_.Finish());
    if (part_ == Part::kContent) Release(OutputDelta::Kind::kContent, 0);
    EndPart(Part::kContent);
    stopped_ = true;
  } else if (!tokenizer_.IsSpecial(id)) {
    OnText(utf8_.Push(tokenizer_.Bytes(id)));
  } else if (id == (in_call ? control_.separator : control_.close)) {
    EndPart(Part::kContent);
  } else if (id == control_.open && !reasoning()) {
    EndPart(Part::kCallHead);
  }
  return TakeDeltas();
}

std::vector<OutputDelta> RoleParser::Finish() {
  OnText(utf8_.Finish());
  if (part_ == Part::kContent) Release(OutputDelta::Kind::kContent, 0);
  return TakeDeltas();
}

void RoleParser::OnText(std::string_view text) {
  if (after_marker_) text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  after_marker_ &= text.empty();
  held_ += text;
  if (part_ == Part::kCallHead) ReadCallHead();
  if (part_ == Part::kArguments) {
    // The last brace may be the call's own.
    const size_t blanks = TrailingRun(held_, kCallBlanks);
    const bool closes = std::string_view(held_).substr(0, held_.size() - blanks).ends_with('}');
    Release(OutputDelta::Kind::kCallArguments, blanks + (closes ? 1 : 0));
  } else if (part_ != Part::kCallHead) {
    Release(reasoning() ? OutputDelta::Kind::kReasoning : OutputDelta::Kind::kContent,
            TrailingRun(held_, "\n"));
  }
}

void RoleParser::Release(OutputDelta::Kind kind, size_t kept) {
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
}

// A call that did not begin as usual is taken whole, or else is text.
void RoleParser::EndPart(Part next) {
  OnText(utf8_.Finish());
  if (part_ == Part::kCallHead) {
    const Json call = IsJson(held_) ? ParseJson(held_) : Json();
    if (const Json& arguments = call["arguments"]; !call["name"].text().empty()) {
      EmitCall(call["name"].text());
      Emit(OutputDelta::Kind::kCallArguments,
           arguments.type() == Json::Type::kString ? arguments.text()
           : arguments.is_null()                   ? "{}"
                                                   : PrintJson(arguments, JsonStyle::kSpaced));
    } else {
      Emit(OutputDelta::Kind::kContent, held_);
    }
  }
  held_.clear();
  part_ = next;
  after_marker_ = true;
}

}  // namespace sluice
