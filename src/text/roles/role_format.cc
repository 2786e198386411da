#include "text/roles/role_format.h"

#include <algorithm>

#include "base/error.h"
#include "text/roles/role_parser.h"

namespace sluice {
namespace {

// Qwen3 was trained on these very words.
constexpr std::string_view kToolsPreface =
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are "
    "provided "
    "with function signatures within <tools></tools> XML tags:\n<tools>";
constexpr std::string_view kToolsAfterword =
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments "
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n{\"name\": <function-name>, "
    "\"arguments\": "
    "<args-json-object>}\n</tool_call>";

std::string TextOf(const ChatMessage& message) {
  if (message.HasImages())
    Fail(ErrorKind::kInput, "this model's chat format has no images. Send text only.");
  std::string text;
  for (const ContentPart& part : message.content) text += part.text;
  return text;
}

std::string_view WithoutLineEnds(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

// All text between two markers is tokenized together, as in the model's own template, but only the
// format's strings can write a marker.
class RoleWriter {
 public:
  RoleWriter(const Tokenizer& tokenizer, const RoleStyle& style)
      : tokenizer_(tokenizer), style_(style) {}

  void Text(std::string_view text) { text_ += text; }

  void Markup(std::string_view markup) {
    for (const TokenId id : tokenizer_.Encode(markup, Tokenizer::Mode::kSpecial)) {
      if (!tokenizer_.IsSpecial(id)) {
        Text(tokenizer_.Bytes(id));
        continue;
      }
      Flush();
      ids_.push_back(id);
    }
  }

  void End() { Markup(style_.end + style_.after_end); }

  void Message(std::string_view opening, std::string_view text) {
    Markup(opening);
    Text(text);
    End();
  }

  void OpenAnswer(Effort effort) {
    Markup(style_.assistant);
    if (style_.thinking != RoleStyle::Thinking::kNever)
      Markup(effort == Effort::kNone ? "<think>\n\n</think>\n\n" : "<think>\n");
  }

  std::vector<TokenId> Take() {
    Flush();
    return std::move(ids_);
  }

 private:
  void Flush() {
    std::ranges::copy(tokenizer_.Encode(std::exchange(text_, "")), std::back_inserter(ids_));
  }

  const Tokenizer& tokenizer_;
  const RoleStyle& style_;
  std::string text_;
  std::vector<TokenId> ids_;
};

void CheckTools(const ChatRequest& request, const RoleStyle& style) {
  if (std::ranges::any_of(request.messages,
                          [](const ChatMessage& each) { return !each.tools.empty(); }))
    Fail(ErrorKind::kInput,
         "this model takes no tools within a message. Put them in the request's tools.");
  const auto has_calls = [](const ChatMessage& each) {
    return each.role == Role::kTool || !each.tool_calls.empty();
  };
  if (!style.calls_tools &&
      (!request.tools.empty() || std::ranges::any_of(request.messages, has_calls)))
    Fail(ErrorKind::kInput, "tools are not supported in this model's chat format.");
}

// With the tools. A schema is enforced anyway, but the model does better if it knows it.
void WriteSystem(std::optional<std::string> text, const ChatRequest& request,
                 const RoleStyle& style, RoleWriter& out) {
  if (!text && !style.usual_system_message.empty()) text = style.usual_system_message;
  if (request.response_format != ResponseFormat::kText) {
    const bool any = request.response_format == ResponseFormat::kJsonObject;
    text = (text ? *text + "\n\n" : "") +
           (any ? "Answer with a JSON object."
                : "Answer with JSON that fits this schema: " + PrintJson(request.response_schema));
  }
  if (!text && request.tools.empty()) return;
  out.Markup(style.system);
  out.Text(text.value_or(""));
  if (!request.tools.empty()) {
    out.Text(text ? "\n\n" : "");
    out.Markup(kToolsPreface);
    for (const Json& tool : request.tools) out.Text('\n' + PrintJson(tool, JsonStyle::kSpaced));
    out.Markup(kToolsAfterword);
  }
  out.End();
}

void WriteReasoning(const ChatMessage& message, RoleWriter& out) {
  out.Markup("<think>\n");
  out.Text(WithoutLineEnds(message.reasoning));
  out.Markup("\n</think>\n\n");
}

void WriteAnswer(const ChatMessage& message, RoleWriter& out) {
  out.Text(TextOf(message));
  bool follows = message.HasContent();
  for (const ToolCall& call : message.tool_calls) {
    out.Markup(std::exchange(follows, true) ? "\n<tool_call>\n" : "<tool_call>\n");
    out.Text(fmt::format(R"({{"name": {}, "arguments": {}}})", QuoteJson(call.name),
                         call.arguments.empty() ? "{}" : call.arguments));
    out.Markup("\n</tool_call>");
  }
  out.End();
}

// Reasoning is kept only since the user last spoke.
void WriteMessages(std::span<const ChatMessage> messages, const RoleStyle& style, RoleWriter& out) {
  const auto is = [&](size_t i, Role role) {
    return i < messages.size() && messages[i].role == role;
  };
  size_t last_question = 0;
  for (size_t i = 0; i < messages.size(); ++i)
    last_question = is(i, Role::kUser) ? i : last_question;
  for (size_t i = 0; i < messages.size(); ++i) {
    const ChatMessage& message = messages[i];
    if (message.role == Role::kAssistant) {
      out.Markup(style.assistant);
      if (style.thinking != RoleStyle::Thinking::kNever && i > last_question &&
          !message.reasoning.empty())
        WriteReasoning(message, out);
      WriteAnswer(message, out);
    } else if (message.role == Role::kTool) {
      out.Markup((is(i - 1, Role::kTool) ? "\n" : style.user) + "<tool_response>\n");
      out.Text(TextOf(message));
      out.Markup("\n</tool_response>");
      if (!is(i + 1, Role::kTool)) out.End();
    } else {
      out.Message(message.role == Role::kUser ? style.user : style.system, TextOf(message));
    }
  }
}

void WritePartial(const ChatMessage& message, Effort effort, const RoleStyle& style,
                  RoleWriter& out) {
  if (effort != Effort::kNone && message.HasContent()) {
    out.Markup(style.assistant);
    WriteReasoning(message, out);
  } else {
    out.OpenAnswer(effort);
    if (effort != Effort::kNone) out.Text(message.reasoning);
  }
  out.Text(TextOf(message));
}

ControlTokens ControlOf(const Tokenizer& tokenizer, const RoleStyle& style) {
  const auto id = [&](bool used, std::string_view name) {
    return used ? *tokenizer.FindSpecial(name) : kNoToken;
  };
  return {id(style.calls_tools, "<tool_call>"),
          id(style.thinking != RoleStyle::Thinking::kNever, "</think>"),
          id(style.calls_tools, "</tool_call>"), id(true, style.end)};
}

}  // namespace

RoleFormat::RoleFormat(const Tokenizer& tokenizer, RoleStyle style)
    : tokenizer_(tokenizer), style_(std::move(style)), control_(ControlOf(tokenizer, style_)) {}

Effort RoleFormat::EffortFor(Effort asked) const {
  if (style_.thinking == RoleStyle::Thinking::kNever) return Effort::kNone;
  const bool must = style_.thinking == RoleStyle::Thinking::kAlways;
  return must && asked == Effort::kNone ? Effort::kLow : asked;
}

ChatPrompt RoleFormat::Compose(const ChatRequest& request) const {
  CheckTools(request, style_);
  std::span messages =
      std::span(request.messages).first(request.messages.size() - (request.prefill ? 1 : 0));
  const bool has_system = !messages.empty() && messages.front().role == Role::kSystem;
  RoleWriter out(tokenizer_, style_);
  out.Markup(style_.beginning);
  WriteSystem(has_system ? std::optional(TextOf(messages.front())) : std::nullopt, request, style_,
              out);
  WriteMessages(messages.subspan(has_system ? 1 : 0), style_, out);
  const Effort effort = EffortFor(request.effort);
  request.prefill ? WritePartial(request.messages.back(), effort, style_, out)
                  : out.OpenAnswer(effort);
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
  out.Message(style_.user, TextOf(user));
  out.OpenAnswer(effort);
  return {out.Take()};
}

void RoleFormat::DropOldReasoning(std::vector<TokenId>& prompt) const {
  if (style_.thinking == RoleStyle::Thinking::kNever) return;
  const auto first = std::ranges::find(prompt, tokenizer_.FindSpecial("<think>"));
  const auto close = std::find(first, prompt.end(), control_.close);
  // The new turn's own is not followed by an end.
  if (std::find(close, prompt.end(), control_.end_of_message) == prompt.end()) return;
  prompt.erase(first, std::find_if(close + 1, prompt.end(), [&](TokenId id) {
                 return !WithoutLineEnds(tokenizer_.Bytes(id)).empty();
               }));
}

TurnMarks RoleFormat::FindMarks(std::span<const TokenId> prompt) const {
  constexpr size_t kMostOpeningTokens = 16;
  const bool has_system =
      tokenizer_.Decode(prompt.first(std::min(prompt.size(), kMostOpeningTokens)))
          .starts_with(style_.beginning + style_.system);
  TurnMarks marks;
  size_t start = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    if (prompt[i] != control_.end_of_message) continue;
    if (has_system && start == 0) marks.system_end = i + 1;
    marks.last_message = std::exchange(start, i + 1);
  }
  // The next turn lacks this one's <think>.
  if (style_.thinking != RoleStyle::Thinking::kNever) marks.history_end = start;
  return marks;
}

std::unique_ptr<TurnParser> RoleFormat::NewParser(bool thinking) const {
  return std::make_unique<RoleParser>(tokenizer_, control_, thinking);
}

}  // namespace sluice
