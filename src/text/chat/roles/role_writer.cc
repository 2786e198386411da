#include "text/chat/roles/role_writer.h"

#include <algorithm>

#include <fmt/format.h>

#include "text/chat/roles/python_text.h"

namespace sluice {

void RoleWriter::Open(Role role, std::string_view speaker) {
  const bool system = role == Role::kSystem, assistant = role == Role::kAssistant;
  Markup(system ? style_.system : assistant ? style_.assistant : style_.user);
  const std::string_view role_name = system ? "system" : assistant ? "assistant" : "user";
  Text(style_.names_speakers && !speaker.empty() ? speaker : role_name);
  Markup(style_.after_role);
}

void RoleWriter::OpenAs(std::string_view role_name) {
  Markup(style_.system);
  Text(role_name);
  Markup(style_.after_role);
}

std::string RoleWriter::Content(const ChatMessage& message) const {
  std::string text = TextOf(message);
  return style_.trims_content ? std::string(PythonStrip(text)) : text;
}

void RoleWriter::Message(const ChatMessage& message) {
  Open(message.role, message.name);
  Text(Content(message));
  End();
}

void RoleWriter::Reasoning(std::string_view reasoning) {
  Markup("<think>\n");
  Text(style_.trims_content ? PythonStrip(reasoning) : WithoutLineEnds(reasoning));
  Markup("\n</think>\n\n");
}

void RoleWriter::OpenAnswer(Effort effort, bool opens_reasoning) {
  Open(Role::kAssistant);
  if (style_.thinking == RoleStyle::Thinking::kNever) return;
  if (effort == Effort::kNone) {
    Markup("<think>\n\n</think>\n\n");
  } else if (opens_reasoning || style_.opens_reasoning) {
    Markup("<think>\n");
  }
}

RoleHistory::RoleHistory(const ChatRequest& chat, Effort used_effort)
    : request(chat),
      effort(used_effort),
      messages(std::span(chat.messages).first(chat.messages.size() - (chat.prefill ? 1 : 0))) {
  if (!Is(0, Role::kSystem)) return;
  system = &messages.front();
  messages = messages.subspan(1);
}

size_t RoleHistory::LastQuestion(const RoleWriter& out) const {
  for (size_t i = messages.size(); i-- > 0;) {
    if (!Is(i, Role::kUser)) continue;
    // A tool's result that a client has wrapped in a user's message is no question.
    const std::string text = out.Content(messages[i]);
    if (!text.starts_with("<tool_response>") || !text.ends_with("</tool_response>")) return i;
  }
  return messages.size();
}

std::optional<std::string> RoleHistory::WithResponseFormat(std::optional<std::string> text) const {
  if (request.response_format == ResponseFormat::kText) return text;
  return (text ? *text + "\n\n" : "") +
         (request.response_format == ResponseFormat::kJsonObject
              ? "Answer with a JSON object."
              : "Answer with JSON that fits this schema: " + PrintJson(request.response_schema));
}

std::string_view WithoutFirstLineEnds(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

std::string_view WithoutLineEnds(std::string_view text) {
  text = WithoutFirstLineEnds(text);
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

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

std::string CallAsJson(const ToolCall& call, const RoleStyle& style) {
  std::string arguments = call.arguments.empty() ? "{}" : call.arguments;
  if (style.respaces_arguments && IsJson(arguments))
    arguments = PrintJson(ParseJson(arguments), JsonStyle::kSpaced);
  return fmt::format(R"({{"name": {}, "arguments": {}}})", QuoteJson(call.name), arguments);
}

}  // namespace sluice
