// The conversations of Qwen3-Coder, and of Qwen3.5 and its successors. In all of them a tool call
// is a <function> element with a <parameter> element for each argument.

#include <algorithm>
#include <initializer_list>
#include <utility>

#include <fmt/format.h>

#include "text/chat/roles/python_text.h"
#include "text/chat/roles/role_writer.h"

namespace sluice {
namespace {

// The models were trained on these very words.
constexpr std::string_view kFunctionsPreface =
    "# Tools\n\nYou have access to the following functions:\n\n<tools>";
constexpr std::string_view kFunctionsAfterword =
    "\n</tools>\n\nIf you choose to call a function ONLY reply in the following format with NO "
    "suffix:\n\n<tool_call>\n<function=example_function_name>\n<parameter=example_parameter_1>\n"
    "value_1\n</parameter>\n<parameter=example_parameter_2>\nThis is the value for the second "
    "parameter\nthat can span\nmultiple lines\n</parameter>\n</function>\n</tool_call>\n\n"
    "<IMPORTANT>\nReminder:\n- Function calls MUST follow the specified format: an inner "
    "<function=...></function> block must be nested within <tool_call></tool_call> XML tags\n- "
    "Required parameters MUST be specified\n- You may provide optional reasoning for your function "
    "call in natural language BEFORE the function call, but NOT after\n- If there is no function "
    "call available, answer the question like normal with your current knowledge and do not tell "
    "the user about function calls\n</IMPORTANT>";
constexpr std::string_view kCoderSystemMessage =
    "You are Qwen, a helpful AI assistant that can interact with a computer to solve tasks.";
constexpr std::string_view kLowEffortNote =
    "Reasoning effort is set to low. Keep your thinking brief and focused, moving directly to the "
    "conclusion without unnecessary elaboration.";
constexpr std::string_view kExtraHighEffortNote =
    "Reasoning effort is set to xhigh. Please think carefully through the task, validate key "
    "assumptions, consider plausible alternatives, and prioritize correctness, consistency, and "
    "clarity in the final answer.";

// Returns an argument, or a keyword's value in a tool's definition, as an element's text.
std::string ElementText(const Json& value, const RoleStyle& style) {
  const bool nests = value.type() == Json::Type::kArray || value.type() == Json::Type::kObject;
  const bool is_bare = value.type() == Json::Type::kString || (style.python_scalars && !nests);
  return is_bare ? PythonStr(value) : PrintJson(value, JsonStyle::kSpaced);
}

void WriteFunctionCall(const ToolCall& call, RoleWriter& out) {
  out.Markup("<tool_call>\n");
  out.Text(fmt::format("<function={}>\n", call.name));
  const Json arguments = ArgumentObject(call);
  for (const auto& [key, value] : arguments.members())
    out.Text(
        fmt::format("<parameter={}>\n{}\n</parameter>\n", key, ElementText(value, out.style())));
  out.Markup("</function>\n</tool_call>");
}

// Writes message `index`, a tool's result. A run of results is one message of the user's, which the
// templates do not open if `opens` is false.
void WriteFunctionResult(const RoleHistory& history, size_t index, bool opens, RoleWriter& out) {
  if (opens && !history.Is(index - 1, Role::kTool)) {
    out.Open(Role::kUser);
  } else if (!out.style().ends_results_with_line) {
    out.Text("\n");
  }
  out.Markup("<tool_response>\n");
  out.Text(out.Content(history.messages[index]));
  out.Markup(out.style().ends_results_with_line ? "\n</tool_response>\n" : "\n</tool_response>");
  if (!history.Is(index + 1, Role::kTool)) out.End();
}

// Qwen3.8 has three efforts, and names all but the middle one.
std::string_view EffortNote(Effort effort, const RoleStyle& style) {
  if (!style.names_effort) return "";
  return effort == Effort::kLow   ? kLowEffortNote
         : effort == Effort::kMax ? kExtraHighEffortNote
                                  : "";
}

void WriteQwen35System(const RoleHistory& history, RoleWriter& out) {
  const std::string given = history.system != nullptr ? out.Content(*history.system) : "";
  const std::string text =
      history.WithResponseFormat(given.empty() ? std::nullopt : std::optional(given)).value_or("");
  const std::string_view note = EffortNote(history.effort, out.style());
  const std::vector<Json>& tools = history.request.tools;
  // Qwen3.8 leaves out a system message that is empty, and the earlier models write it.
  const bool writes_empty = history.system != nullptr && !out.style().names_effort;
  if (note.empty() && tools.empty() && text.empty() && !writes_empty) return;
  out.Open(Role::kSystem);
  out.Text(note);
  if (!tools.empty()) {
    out.Text(note.empty() ? "" : "\n\n");
    out.Markup(kFunctionsPreface);
    for (const Json& tool : tools) out.Text('\n' + PrintJson(tool, JsonStyle::kSpaced));
    out.Markup(kFunctionsAfterword);
  }
  if (!text.empty() && !(note.empty() && tools.empty())) out.Text("\n\n");
  out.Text(text);
  out.End();
}

void WriteQwen35Answer(const ChatMessage& message, bool with_reasoning, RoleWriter& out) {
  const std::string text = out.Content(message);
  std::string_view content = text, reasoning = message.reasoning;
  // Where all reasoning is kept, as in Qwen3.8, none is looked for within the content.
  const bool splits = out.style().old_reasoning != RoleStyle::OldReasoning::kKeptByDefault;
  if (splits && reasoning.empty() && !message.reasoning_given)
    SplitOffReasoning(content, reasoning);
  out.Open(Role::kAssistant);
  if (with_reasoning) out.Reasoning(reasoning);
  out.Text(content);
  std::string_view separator = PythonStrip(content).empty() ? "" : "\n\n";
  for (const ToolCall& call : message.tool_calls) {
    out.Text(std::exchange(separator, "\n"));
    WriteFunctionCall(call, out);
  }
  out.End();
}

// Returns the member `key` of `object`, or null if there is none. A member may be JSON's null.
const Json* MemberOf(const Json& object, std::string_view key) {
  const auto found = std::ranges::find(object.members(), key, &Json::Member::key);
  return found == object.members().end() ? nullptr : &found->value;
}

void WriteElement(std::string_view name, std::string_view text, RoleWriter& out) {
  out.Text(fmt::format("\n<{0}>{1}</{0}>", name, text));
}

void WriteDescription(const Json& object, RoleWriter& out) {
  if (const Json* description = MemberOf(object, "description"))
    WriteElement("description", PythonStrip(PythonStr(*description)), out);
}

void WriteOtherMembers(const Json& object, std::initializer_list<std::string_view> written,
                       RoleWriter& out) {
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(written, key) == 0)
      WriteElement(key, ElementText(value, out.style()), out);
  }
}

void WriteCoderTool(const Json& tool, RoleWriter& out) {
  const Json& function = MemberOf(tool, "function") != nullptr ? tool["function"] : tool;
  out.Text("\n<function>");
  WriteElement("name", function["name"].text(), out);
  WriteDescription(function, out);
  out.Text("\n<parameters>");
  for (const auto& [key, schema] : function["parameters"]["properties"].members()) {
    out.Text("\n<parameter>");
    WriteElement("name", key, out);
    if (const Json* type = MemberOf(schema, "type")) WriteElement("type", PythonStr(*type), out);
    WriteDescription(schema, out);
    WriteOtherMembers(schema, {"name", "type", "description"}, out);
    out.Text("\n</parameter>");
  }
  WriteOtherMembers(function["parameters"], {"type", "properties"}, out);
  out.Text("\n</parameters>");
  WriteOtherMembers(function, {"type", "name", "description", "parameters"}, out);
  out.Text("\n</function>");
}

void WriteCoderSystem(const RoleHistory& history, RoleWriter& out) {
  const std::vector<Json>& tools = history.request.tools;
  std::optional<std::string> text;
  if (history.system != nullptr) {
    text = TextOf(*history.system);
  } else if (!tools.empty()) {
    text = kCoderSystemMessage;
  }
  text = history.WithResponseFormat(std::move(text));
  if (!text) return;
  out.Open(Role::kSystem);
  out.Text(*text);
  if (!tools.empty()) {
    out.Text("\n\n");
    out.Markup(kFunctionsPreface);
    for (const Json& tool : tools) WriteCoderTool(tool, out);
    out.Markup(kFunctionsAfterword);
  }
  out.End();
}

void WriteCoderCalls(const ChatMessage& message, RoleWriter& out) {
  const std::string text = TextOf(message);
  const std::string_view content = PythonStrip(text);
  out.Open(Role::kAssistant);
  out.Text(content);
  std::string_view separator = content.empty() ? "" : "\n\n";
  for (const ToolCall& call : message.tool_calls) {
    out.Text(std::exchange(separator, "\n"));
    WriteFunctionCall(call, out);
  }
  out.End();
}

}  // namespace

void WriteQwen35(const RoleHistory& history, RoleWriter& out) {
  WriteQwen35System(history, out);
  const size_t last_question = history.LastQuestion(out);
  const bool keeps_old = out.style().KeepsOldReasoning(history.request.keep_old_reasoning);
  for (size_t i = 0; i < history.messages.size(); ++i) {
    const ChatMessage& message = history.messages[i];
    if (message.role == Role::kAssistant) {
      WriteQwen35Answer(message, keeps_old || i > last_question, out);
    } else if (message.role == Role::kTool) {
      WriteFunctionResult(history, i, /*opens=*/i > 0 || history.system != nullptr, out);
    } else {
      out.Message(message);
    }
  }
}

void WriteQwenCoder(const RoleHistory& history, RoleWriter& out) {
  WriteCoderSystem(history, out);
  for (size_t i = 0; i < history.messages.size(); ++i) {
    const ChatMessage& message = history.messages[i];
    if (message.role == Role::kTool) {
      WriteFunctionResult(history, i, /*opens=*/i > 0, out);
    } else {
      message.tool_calls.empty() ? out.Message(message) : WriteCoderCalls(message, out);
    }
  }
}

}  // namespace sluice
