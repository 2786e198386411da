#include "text/chat/marker_parser.h"

#include <algorithm>
#include <utility>

namespace sluice {

MarkerParser::MarkerParser(const Tokenizer& tokenizer, const ControlTokens& control,
                           MarkerSyntax syntax, bool thinking)
    : tokenizer_(tokenizer),
      control_(control),
      syntax_(std::move(syntax)),
      think_(tokenizer.FindSpecial("<think>")),
      end_think_(tokenizer.FindSpecial("</think>")),
      part_(thinking ? Part::kReasoning : Part::kContent) {}

std::vector<OutputDelta> MarkerParser::Push(TokenId id) {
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

std::vector<OutputDelta> MarkerParser::Finish() {
  ReadDeferredAsText();
  OnText(utf8_.Finish());
  if (part_ == Part::kCall) {
    held_ = std::exchange(call_, nullptr)->Cut();
    part_ = Part::kContent;
  }
  if (!reasoning() || !syntax_.pads_markers) Release(0);
  return TakeDeltas();
}

void MarkerParser::StartCall(const std::string& name) {
  EmitCall(name);
  dropped_line_end_ = true;
}

void MarkerParser::AddArguments(std::string_view json) {
  Emit(OutputDelta::Kind::kCallArguments, json);
}

void MarkerParser::Read(TokenId id) {
  if (!tokenizer_.IsSpecial(id)) return OnText(utf8_.Push(tokenizer_.Bytes(id)));
  if (part_ == Part::kCall) {
    OnText(utf8_.Finish());
    if (id == control_.separator) return EndPart(Part::kContent);
    if (id == control_.open && call_->ReadOpening()) return;
    if (call_->in_string()) return OnText(tokenizer_.Bytes(id));
  }
  if (id == think_) {
    EndPart(Part::kReasoning);
  } else if (id == end_think_) {
    EndPart(Part::kContent);
  } else if (id == control_.open) {
    EndPart(Part::kCall);
  }
}

void MarkerParser::Stop() {
  if (DeferredMakesCall()) {
    for (const TokenId id : std::exchange(deferred_, {})) Read(id);
  }
  ReadDeferredAsText();
  OnText(utf8_.Finish());
  if (!reasoning() || !syntax_.pads_markers) Release(0);
  if (reasoning()) RepeatReasoningAsContent();
  EndPart(Part::kContent);
  stopped_ = true;
}

// If no call follows the marker, the model only mentions it, and the reasoning streams on.
void MarkerParser::Defer(TokenId id) {
  if (deferred_.empty()) deferred_starts_call_ = false;
  deferred_.push_back(id);
  if (deferred_starts_call_ || tokenizer_.IsSpecial(id)) return;
  const std::string_view text = WithoutBlanks(tokenizer_.Bytes(id));
  deferred_starts_call_ = text.starts_with(syntax_.call_start);
  if (!deferred_starts_call_ && !text.empty()) ReadDeferredAsText();
}

bool MarkerParser::DeferredMakesCall() const {
  if (deferred_.empty()) return false;
  MarkerParser scratch(tokenizer_, control_, syntax_, /*thinking=*/false);
  for (const TokenId id : deferred_) scratch.Read(id);
  scratch.EndPart(Part::kContent);
  return !scratch.message().tool_calls.empty();
}

void MarkerParser::ReadDeferredAsText() {
  for (const TokenId id : std::exchange(deferred_, {})) OnText(utf8_.Push(tokenizer_.Bytes(id)));
}

void MarkerParser::OnText(std::string_view text) {
  if (after_marker_ && syntax_.pads_markers) {
    dropped_line_end_ |= text.starts_with('\n');
    text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  }
  after_marker_ &= text.empty();
  if (part_ == Part::kCall) return call_->Read(text);
  held_ += text;
  if (!ReadSpelledOpening()) Release(MarkerLead());
}

bool MarkerParser::ReadSpelledOpening() {
  const std::string_view opening = syntax_.spelled_opening;
  if (!at_start_ || opening.empty()) return false;
  if (held_.starts_with(opening)) {
    at_start_ = false;
    part_ = Part::kCall;
    call_ = syntax_.new_reader(*this);
    call_->Read(std::exchange(held_, "").substr(opening.size()));
    return true;
  }
  return at_start_ = opening.starts_with(held_);
}

size_t MarkerParser::MarkerLead() const {
  std::string_view text = held_;
  if (text.ends_with(syntax_.call_lead)) text.remove_suffix(syntax_.call_lead.size());
  return held_.size() - text.size() + TrailingRun(text, "\n");
}

void MarkerParser::Release(size_t kept) {
  if (kept == held_.size()) return;
  const auto kind = reasoning() ? OutputDelta::Kind::kReasoning : OutputDelta::Kind::kContent;
  // Two stretches of one field that a marker's line ends kept apart must not run together.
  if (std::exchange(dropped_line_end_, false)) {
    const std::string& field = reasoning() ? message().reasoning : message().content;
    if (!field.empty() && TrailingRun(field, kCallBlanks) == 0) Emit(kind, "\n");
  }
  Emit(kind, std::string_view(held_).substr(0, held_.size() - kept));
  held_.erase(0, held_.size() - kept);
}

void MarkerParser::EndPart(Part next) {
  at_start_ = false;
  OnText(utf8_.Finish());
  if (part_ == Part::kCall) {
    held_ = std::exchange(call_, nullptr)->End();
    Release(TrailingRun(held_, "\n"));
  } else if (!syntax_.pads_markers && next != Part::kCall) {
    Release(0);
  }
  if (next != Part::kReasoning) SettleReasoning();
  dropped_line_end_ |= !held_.empty();
  held_.clear();
  part_ = next;
  if (next == Part::kCall) call_ = syntax_.new_reader(*this);
  after_marker_ = true;
}

}  // namespace sluice
