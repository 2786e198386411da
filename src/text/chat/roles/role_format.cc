#include "text/chat/roles/role_format.h"

#include <algorithm>
#include <ctime>
#include <iterator>
#include <utility>

#include <fmt/chrono.h>

#include "base/error.h"
#include "text/chat/roles/role_parser.h"

namespace sluice {
namespace {

// Qwen3 was trained on these very words.
constexpr std::string_view kToolsPreface =
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are "
    "provided with function signatures within <tools></tools> XML tags:\n<tools>";
constexpr std::string_view kToolsAfterword =
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments "
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n{\"name\": <function-name>, "
    "\"arguments\": <args-json-object>}\n</tool_call>";

std::string TextOf(const ChatMessage& message) {
  if (message.HasImages())
    Fail(ErrorKind::kInput, "this model's chat format has no images. Send text only.");
  std::string text;
  for (const ContentPart& part : message.content) text += part.text;
  return text;
}

std::string_view WithoutFirstLineEnds(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

std::string_view WithoutLineEnds(std::string_view text) {
  text = WithoutFirstLineEnds(text);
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

  // `speaker` is the message's name, if it has one.
  void Open(Role role, std::string_view speaker = "") {
    const bool system = role == Role::kSystem, assistant = role == Role::kAssistant;
    Markup(system ? style_.system : assistant ? style_.assistant : style_.user);
    const std::string_view role_name = system ? "system" : assistant ? "assistant" : "user";
    Text(style_.names_speakers && !speaker.empty() ? speaker : role_name);
    Markup(style_.after_role);
  }

  void Message(const ChatMessage& message) {
    Open(message.role, message.name);
    Text(TextOf(message));
    End();
  }

  // Opens the assistant's turn. The templates leave it to the model to write <think>; with
  // `opens_reasoning` the prompt writes it.
  void OpenAnswer(Effort effort, bool opens_reasoning) {
    Open(Role::kAssistant);
    if (style_.thinking == RoleStyle::Thinking::kNever) return;
    if (effort == Effort::kNone) {
      Markup("<think>\n\n</think>\n\n");
    } else if (opens_reasoning || style_.thinking == RoleStyle::Thinking::kAlways) {
      Markup("<think>\n");
    }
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

std::optional<std::string> DefaultSystemMessage(const RoleStyle& style) {
  std::string text = style.default_system_message;
  if (text.empty()) return std::nullopt;
  if (!style.dates_system_message) return text;
  const std::time_t now = std::time(nullptr);
  std::tm today = {};
  localtime_r(&now, &today);
  return text.replace(text.find(kDateSlot), kDateSlot.size(), fmt::format("{:%B %d, %Y}", today));
}

// Writes the system message, with the tools and any schema. A schema is enforced anyway, but the
// model does better if it knows it. `given` is null if the conversation does not begin with a
// system message.
void WriteSystem(const ChatMessage* given, const ChatRequest& request, const RoleStyle& style,
                 RoleWriter& out) {
  std::optional<std::string> text = given != nullptr ? TextOf(*given) : DefaultSystemMessage(style);
  if (request.response_format != ResponseFormat::kText) {
    const bool any = request.response_format == ResponseFormat::kJsonObject;
    text = (text ? *text + "\n\n" : "") +
           (any ? "Answer with a JSON object."
                : "Answer with JSON that fits this schema: " + PrintJson(request.response_schema));
  }
  if (!text && request.tools.empty()) return;
  out.Open(Role::kSystem, given != nullptr ? given->name : "");
  out.Text(text.value_or(""));
  if (!request.tools.empty()) {
    out.Text(text ? "\n\n" : "");
    out.Markup(kToolsPreface);
    for (const Json& tool : request.tools) out.Text('\n' + PrintJson(tool, JsonStyle::kSpaced));
    out.Markup(kToolsAfterword);
  }
  out.End();
}

void WriteReasoning(std::string_view reasoning, RoleWriter& out) {
  out.Markup("<think>\n");
  out.Text(WithoutLineEnds(reasoning));
  out.Markup("\n</think>\n\n");
}

// Clients that have no field for the reasoning send it back within the content.
void SplitOffReasoning(std::string_view& content, std::string_view& reasoning) {
  constexpr std::string_view kOpening = "<think>", kClosing = "</think>";
  const size_t last = content.rfind(kClosing);
  if (last == content.npos) return;
  reasoning = content.substr(0, content.find(kClosing));
  if (const size_t at = reasoning.rfind(kOpening); at != reasoning.npos)
    reasoning.remove_prefix(at + kOpening.size());
  reasoning = WithoutLineEnds(reasoning);
  content = WithoutFirstLineEnds(content.substr(last + kClosing.size()));
}

std::string ArgumentsOf(const ToolCall& call, const RoleStyle& style) {
  if (call.arguments.empty()) return "{}";
  if (!style.respaces_arguments || !IsJson(call.arguments)) return call.arguments;
  return PrintJson(ParseJson(call.arguments), JsonStyle::kSpaced);
}

// Only a `recent` answer, which follows the user's last question, keeps its reasoning. If it also
// is the `last` message, it gets a <think> even without any.
void WriteAnswer(const ChatMessage& message, bool recent, bool last, const RoleStyle& style,
                 RoleWriter& out) {
  const std::string text = TextOf(message);
  std::string_view content = text, reasoning = message.reasoning;
  if (style.keeps_reasoning && reasoning.empty() && !message.reasoning_given)
    SplitOffReasoning(content, reasoning);
  const bool reasons = style.keeps_reasoning && recent && (last || !reasoning.empty());
  out.Open(Role::kAssistant, message.name);
  if (reasons) WriteReasoning(reasoning, out);
  out.Text(reasons ? WithoutFirstLineEnds(content) : content);
  bool follows = !content.empty();
  for (const ToolCall& call : message.tool_calls) {
    out.Markup(std::exchange(follows, true) ? "\n<tool_call>\n" : "<tool_call>\n");
    out.Text(fmt::format(R"({{"name": {}, "arguments": {}}})", QuoteJson(call.name),
                         ArgumentsOf(call, style)));
    out.Markup("\n</tool_call>");
  }
  out.End();
}

// A tool's result that a client has wrapped in a user's message is no question.
bool IsQuestion(const ChatMessage& message) {
  if (message.role != Role::kUser) return false;
  const std::string text = TextOf(message);
  return !text.starts_with("<tool_response>") || !text.ends_with("</tool_response>");
}

// `continued` says that a partial answer follows `messages`.
void WriteMessages(std::span<const ChatMessage> messages, bool continued, const RoleStyle& style,
                   RoleWriter& out) {
  const auto is = [&](size_t i, Role role) {
    return i < messages.size() && messages[i].role == role;
  };
  size_t last_question = messages.size();
  for (size_t i = 0; i < messages.size(); ++i)
    last_question = IsQuestion(messages[i]) ? i : last_question;
  for (size_t i = 0; i < messages.size(); ++i) {
    const ChatMessage& message = messages[i];
    if (message.role == Role::kAssistant) {
      WriteAnswer(message, i > last_question, i + 1 == messages.size() && !continued, style, out);
    } else if (message.role == Role::kTool) {
      is(i - 1, Role::kTool) ? out.Text("\n") : out.Open(Role::kUser);
      out.Markup("<tool_response>\n");
      out.Text(TextOf(message));
      out.Markup("\n</tool_response>");
      if (!is(i + 1, Role::kTool)) out.End();
    } else {
      out.Message(message);
    }
  }
}

void WritePartial(const ChatMessage& message, Effort effort, RoleWriter& out) {
  if (effort != Effort::kNone && message.HasContent()) {
    out.Open(Role::kAssistant);
    WriteReasoning(message.reasoning, out);
  } else {
    out.OpenAnswer(effort, /*opens_reasoning=*/true);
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
          id(style.calls_tools, "</tool_call>"), id(true, style.end),
          tokenizer.FindSpecial(style.end_of_text)};
}

// A vocabulary without the markers of a call can still hold a conversation.
RoleStyle FittedTo(const Tokenizer& tokenizer, RoleStyle style) {
  if (!tokenizer.FindSpecial("<tool_call>") || !tokenizer.FindSpecial("</tool_call>"))
    style.calls_tools = false;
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
  WriteSystem(has_system ? &messages.front() : nullptr, request, style_, out);
  WriteMessages(messages.subspan(has_system ? 1 : 0), request.prefill, style_, out);
  const Effort effort = EffortFor(request.effort);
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
  if (style_.thinking == RoleStyle::Thinking::kNever) return;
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

std::unique_ptr<TurnParser> RoleFormat::NewParser(bool thinking) const {
  return std::make_unique<RoleParser>(tokenizer_, control_, thinking);
}

}  // namespace sluice
