// The conversations of ChatML, Qwen2.5 and Qwen3, in which a tool call is JSON between two markers.

#include <utility>

#include "text/chat/roles/role_writer.h"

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

// Writes the system message, with the tools and any schema.
void WriteChatMlSystem(const RoleHistory& history, RoleWriter& out) {
  std::optional<std::string> text;
  if (history.system != nullptr) {
    text = TextOf(*history.system);
  } else if (!out.style().default_system_message.empty()) {
    text = out.style().default_system_message;
  }
  text = history.WithResponseFormat(std::move(text));
  const std::vector<Json>& tools = history.request.tools;
  if (!text && tools.empty()) return;
  out.Open(Role::kSystem, history.system != nullptr ? history.system->name : "");
  out.Text(text.value_or(""));
  if (!tools.empty()) {
    out.Text(text ? "\n\n" : "");
    out.Markup(kToolsPreface);
    for (const Json& tool : tools) out.Text('\n' + PrintJson(tool, JsonStyle::kSpaced));
    out.Markup(kToolsAfterword);
  }
  out.End();
}

// Only a `recent` answer, which follows the user's last question, keeps its reasoning. If it also
// is the `last` message, it gets a <think> even without any.
void WriteChatMlAnswer(const ChatMessage& message, bool recent, bool last, RoleWriter& out) {
  const RoleStyle& style = out.style();
  const std::string text = TextOf(message);
  std::string_view content = text, reasoning = message.reasoning;
  if (style.keeps_reasoning && reasoning.empty() && !message.reasoning_given)
    SplitOffReasoning(content, reasoning);
  const bool reasons = style.keeps_reasoning && recent && (last || !reasoning.empty());
  out.Open(Role::kAssistant, message.name);
  if (reasons) out.Reasoning(reasoning);
  out.Text(reasons ? WithoutFirstLineEnds(content) : content);
  bool follows = !content.empty();
  for (const ToolCall& call : message.tool_calls) {
    out.Markup(std::exchange(follows, true) ? "\n<tool_call>\n" : "<tool_call>\n");
    out.Text(CallAsJson(call, style));
    out.Markup("\n</tool_call>");
  }
  out.End();
}

}  // namespace

void WriteChatMl(const RoleHistory& history, RoleWriter& out) {
  WriteChatMlSystem(history, out);
  const size_t last_question = history.LastQuestion(out);
  for (size_t i = 0; i < history.messages.size(); ++i) {
    const ChatMessage& message = history.messages[i];
    if (message.role == Role::kAssistant) {
      const bool last = i + 1 == history.messages.size() && !history.request.prefill;
      WriteChatMlAnswer(message, i > last_question, last, out);
    } else if (message.role == Role::kTool) {
      history.Is(i - 1, Role::kTool) ? out.Text("\n") : out.Open(Role::kUser);
      out.Markup("<tool_response>\n");
      out.Text(TextOf(message));
      out.Markup("\n</tool_response>");
      if (!history.Is(i + 1, Role::kTool)) out.End();
    } else {
      out.Message(message);
    }
  }
}

}  // namespace sluice
