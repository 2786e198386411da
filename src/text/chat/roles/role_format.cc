#include "text/chat/roles/role_format.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/refusal.h"
#include "text/chat/calls/json_calls.h"
#include "text/chat/calls/xml_calls.h"
#include "text/chat/marker_parser.h"
#include "text/chat/roles/role_writer.h"

namespace sluice {
namespace {

bool DeclaresTools(const ChatMessage& message) { return !message.tools.empty(); }

// These templates have no form for tools that are declared within the conversation, so each such
// message lists them as text. That keeps the prompt's beginning, and with it the prefix cache.
ChatRequest WithDeclarationsAsText(ChatRequest request) {
  if (request.tools.empty()) {
    // Only the request's own tools bring the instructions for writing a call.
    const auto first = std::ranges::find_if(request.messages, DeclaresTools);
    request.tools = std::move(first->tools);
    request.messages.erase(first);
  }
  for (ChatMessage& message : request.messages) {
    if (!DeclaresTools(message)) continue;
    std::string text = "You can now also call these tools:";
    for (const Json& tool : message.tools) text += '\n' + PrintJson(tool, JsonStyle::kSpaced);
    message.content = {std::move(text)};
  }
  return request;
}

void CheckTools(const ChatRequest& request, const RoleStyle& style) {
  const auto has_calls = [](const ChatMessage& each) {
    return each.role == Role::kTool || !each.tool_calls.empty();
  };
  if (style.call_opening.empty() &&
      (!request.tools.empty() || std::ranges::any_of(request.messages, has_calls)))
    RefuseInput("tools are not supported in this model's chat format.");
}

void WriteInLayout(const RoleHistory& history, RoleWriter& out) {
  switch (out.style().layout) {
    case RoleStyle::Layout::kChatMl:
      return WriteChatMl(history, out);
    case RoleStyle::Layout::kQwen35:
      return WriteQwen35(history, out);
    case RoleStyle::Layout::kQwenCoder:
      return WriteQwenCoder(history, out);
    case RoleStyle::Layout::kGranite30:
    case RoleStyle::Layout::kGranite31:
      return WriteGranite(history, out);
  }
}

void WritePartial(const ChatMessage& message, Effort effort, RoleWriter& out) {
  if (effort != Effort::kNone && message.HasContent()) {
    out.Open(Role::kAssistant);
    out.Reasoning(message.reasoning);
  } else {
    out.OpenAnswer(effort, /*opens_reasoning=*/true);
    if (effort != Effort::kNone) out.Text(message.reasoning);
  }
  out.Text(TextOf(message));
}

ControlTokens ControlOf(const Tokenizer& tokenizer, const RoleStyle& style) {
  const auto id = [&](std::string_view name) {
    return name.empty() ? kNoToken : *tokenizer.FindSpecial(name);
  };
  return {id(style.call_opening),
          id(style.thinking != RoleStyle::Thinking::kNever ? "</think>" : ""),
          id(style.call_closing), id(style.end), tokenizer.FindSpecial(style.end_of_text)};
}

// A vocabulary without the markers of a call can still hold a conversation.
RoleStyle FittedTo(const Tokenizer& tokenizer, RoleStyle style) {
  const bool lacks_closing =
      !style.call_closing.empty() && !tokenizer.FindSpecial(style.call_closing);
  if (!tokenizer.FindSpecial(style.call_opening) || lacks_closing)
    style.call_opening = style.call_closing = "";
  return style;
}

}  // namespace

std::string RoleFormat::MissingMarker(const Tokenizer& tokenizer, const RoleStyle& style) {
  std::vector markers = {style.system, style.user, style.assistant, style.end};
  if (style.after_role != "\n") markers.push_back(style.after_role);
  if (style.thinking != RoleStyle::Thinking::kNever)
    markers.insert(markers.end(), {"<think>", "</think>"});
  for (const std::string& marker : markers) {
    if (!tokenizer.FindSpecial(marker)) return marker;
  }
  return "";
}

RoleFormat::RoleFormat(const Tokenizer& tokenizer, RoleStyle style)
    : tokenizer_(tokenizer),
      style_(FittedTo(tokenizer, std::move(style))),
      control_(ControlOf(tokenizer, style_)) {}

ChatFormat::Syntax RoleFormat::syntax() const {
  using enum RoleStyle::Layout;
  if (style_.layout == kQwen35 || style_.layout == kQwenCoder) return Syntax::kXmlCalls;
  return style_.layout == kChatMl ? Syntax::kRoles : Syntax::kCallList;
}

Effort RoleFormat::EffortFor(Effort asked) const {
  if (style_.thinking == RoleStyle::Thinking::kNever) return Effort::kNone;
  const bool must = style_.thinking == RoleStyle::Thinking::kAlways;
  return must && asked == Effort::kNone ? Effort::kLow : ChatFormat::EffortFor(asked);
}

ChatPrompt RoleFormat::Compose(const ChatRequest& given) const {
  std::optional<ChatRequest> rewritten;
  if (std::ranges::any_of(given.messages, DeclaresTools)) rewritten = WithDeclarationsAsText(given);
  const ChatRequest& request = rewritten ? *rewritten : given;
  CheckTools(request, style_);
  const Effort effort = EffortFor(request.effort);
  RoleWriter out(tokenizer_, style_);
  out.Markup(style_.beginning);
  WriteInLayout(RoleHistory(request, effort), out);
  // A grammar begins within the reasoning, and would not let the model write <think>.
  const bool has_grammar = request.LimitsResponse() || request.thinking_budget.has_value();
  request.prefill ? WritePartial(request.messages.back(), effort, out)
                  : out.OpenAnswer(effort, has_grammar);
  return {out.Take()};
}

ChatPrompt RoleFormat::ComposeNextTurn(std::span<const TokenId> generated, const ChatMessage& user,
                                       Effort effort) const {
  effort = EffortFor(effort);
  RoleWriter out(tokenizer_, style_);
  if (generated.empty() || generated.back() != control_.end_of_message) {
    if (effort != Effort::kNone && std::ranges::count(generated, control_.close) == 0)
      out.Markup("\n</think>\n\n");
    out.Markup(style_.end);
  }
  out.Markup(style_.after_end);
  out.Message(user);
  // The same grammar holds in every turn, so <think> is left to a model that wrote it last time.
  const bool wrote_think =
      !generated.empty() && generated.front() == tokenizer_.FindSpecial("<think>");
  out.OpenAnswer(effort, !wrote_think);
  return {out.Take()};
}

void RoleFormat::DropOldReasoning(std::vector<TokenId>& prompt) const {
  if (style_.thinking == RoleStyle::Thinking::kNever || style_.KeepsOldReasoning({})) return;
  const auto close = std::ranges::find(prompt, control_.close);
  // The new turn's own </think> is not followed by an end token, and must stay.
  if (std::find(close, prompt.end(), control_.end_of_message) == prompt.end()) return;
  // The model may have left out a marker, so the search for <think> stays within that turn.
  const auto turn =
      std::find(std::make_reverse_iterator(close), prompt.rend(), control_.end_of_message);
  const auto first = std::find(turn.base(), close, tokenizer_.FindSpecial("<think>"));
  prompt.erase(first, std::find_if(close + 1, prompt.end(), [&](TokenId id) {
                 return !WithoutLineEnds(tokenizer_.Bytes(id)).empty();
               }));
}

TurnMarks RoleFormat::FindMarks(std::span<const TokenId> prompt) const {
  constexpr size_t kMaxOpeningTokens = 16;
  const bool has_system =
      tokenizer_.Decode(prompt.first(std::min(prompt.size(), kMaxOpeningTokens)))
          .starts_with(style_.beginning + style_.system + "system" + style_.after_role);
  TurnMarks marks;
  size_t start = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    if (prompt[i] != control_.end_of_message) continue;
    if (has_system && start == 0) marks.system_end = i + 1;
    marks.last_message = std::exchange(start, i + 1);
  }
  // The next turn's prompt lacks this turn's <think>, so it diverges after the last message.
  if (style_.thinking != RoleStyle::Thinking::kNever) marks.history_end = start;
  return marks;
}

std::unique_ptr<TurnParser> RoleFormat::NewParser(bool thinking, const ToolTypes* tools) const {
  MarkerSyntax markers = {.new_reader = NewJsonCallReader};
  if (syntax() == Syntax::kXmlCalls) {
    markers.new_reader = [tools, python_scalars = style_.python_scalars](CallSink& sink) {
      return NewXmlCallReader(sink, tools, python_scalars);
    };
    markers.call_start = '<';
  } else if (syntax() == Syntax::kCallList) {
    markers.new_reader = NewCallListReader;
    markers.call_start = '[';
    markers.spelled_opening = tools != nullptr ? kSpelledListOpening : "";
  }
  return std::make_unique<MarkerParser>(tokenizer_, control_, std::move(markers), thinking);
}

}  // namespace sluice
