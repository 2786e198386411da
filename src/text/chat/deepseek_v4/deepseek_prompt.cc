#include "text/chat/deepseek_v4/deepseek_prompt.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

namespace sluice {
namespace {

// The model was trained on these very words.
constexpr std::string_view kHighEffortWords =
    "Reasoning Effort: Absolute maximum with no shortcuts permitted.\nYou MUST be very thorough in "
    "your thinking and comprehensively decompose the problem to resolve the root cause, rigorously "
    "stress-testing your logic against all potential paths, edge cases, and adversarial "
    "scenarios.\nExplicitly write out your entire deliberation process, documenting every "
    "intermediate step, considered alternative, and rejected hypothesis to ensure absolutely no "
    "assumption is left unchecked.\n\n";
constexpr std::string_view kMaxEffortWords =
    "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\nYou MUST "
    "reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively "
    "decompose the problem into its most fundamental components, trace every causal chain to its "
    "root, and resolve the underlying cause rather than any surface symptom.\nDo not stop "
    "reasoning until you have independently verified the solution from multiple angles and are "
    "certain that no assumption remains unchecked and no error remains undiscovered.\n\n";
constexpr std::string_view kDsmlToolsPreface =
    "\n\n## Tools\n\nYou have access to a set of tools to help answer the user's question. You can "
    "invoke tools by writing a \"<｜DSML｜tool_calls>\" block like the "
    "following:\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"$TOOL_NAME\">\n<｜DSML｜parameter "
    "name=\"$PARAMETER_NAME\" "
    "string=\"true|false\">$PARAMETER_VALUE</｜DSML｜parameter>\n...\n</"
    "｜DSML｜invoke>\n<｜DSML｜invoke "
    "name=\"$TOOL_NAME2\">\n...\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>\n\nString parameters "
    "should be specified as is and set `string=\"true\"`. For all other types (numbers, booleans, "
    "arrays, objects), pass the value in JSON format and set `string=\"false\"`.\n\nIf "
    "thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning "
    "inside <think>...</think> BEFORE any tool calls or final response.\n\nOtherwise, output "
    "directly after </think> with tool calls or final response.\n\n### Available Tool Schemas\n\n";
constexpr std::string_view kDsmlToolsAfterword =
    "\nYou MUST strictly follow the above defined tool name and parameter schemas to invoke tool "
    "calls.\n";
constexpr std::string_view kResponseFormatPreface =
    "\n\n## Response Format:\n\nYou MUST strictly adhere to the following schema to reply:\n";

// For the id of each call of the last answer that had calls, its place among them.
using CallPlaces = std::map<std::string_view, size_t>;

void WriteDsmlTools(const std::vector<Json>& tools, PromptWriter& out) {
  if (tools.empty()) return;
  out.Markup(kDsmlToolsPreface);
  for (const Json& tool : tools) out.Text(PrintJson(tool["function"], JsonStyle::kSpaced) + '\n');
  out.Markup(kDsmlToolsAfterword);
}

// The encoder takes the tools and the schema as parts of a system message. A request's belong to
// the first, and `system` is null if the conversation does not begin with one.
void WriteFirstSystem(const ChatMessage* system, const ChatRequest& request, PromptWriter& out) {
  std::vector<Json> tools = request.tools;
  if (system != nullptr) {
    out.Text(TextOf(*system));
    tools.insert(tools.end(), system->tools.begin(), system->tools.end());
  }
  WriteDsmlTools(tools, out);
  if (request.response_format == ResponseFormat::kText) return;
  out.Text(kResponseFormatPreface);
  out.Text(request.response_format == ResponseFormat::kJsonObject
               ? R"({"type": "object"})"
               : PrintJson(request.response_schema, JsonStyle::kSpaced));
}

bool IsUserPart(const ChatMessage& message) {
  return message.role == Role::kUser || message.role == Role::kTool;
}

// Writes a run of the user's messages and tools' results as one turn. The results change places
// among themselves, to be in the order of their calls.
void WriteUserTurn(std::span<const ChatMessage> parts, const CallPlaces& places,
                   PromptWriter& out) {
  std::multimap<size_t, const ChatMessage*> results;
  for (const ChatMessage& part : parts) {
    const auto place = places.find(part.tool_call_id);
    if (part.role == Role::kTool) results.emplace(place == places.end() ? 0 : place->second, &part);
  }
  auto result = results.begin();
  out.Markup(kDeepSeekUser);
  for (const ChatMessage& part : parts) {
    if (&part != &parts.front()) out.Text("\n\n");
    out.Text(part.role == Role::kUser
                 ? TextOf(part)
                 : fmt::format("<tool_result>{}</tool_result>", TextOf(*result++->second, "\n\n")));
  }
}

void WriteInvoke(const ToolCall& call, PromptWriter& out) {
  out.Markup("<｜DSML｜");
  out.Text(fmt::format("invoke name=\"{}\">\n", call.name));
  const Json arguments = ArgumentObject(call);
  for (const auto& [key, value] : arguments.members()) {
    const bool is_string = value.type() == Json::Type::kString;
    out.Markup("<｜DSML｜");
    out.Text(fmt::format(R"(parameter name="{}" string="{}">)", key, is_string));
    out.Text(is_string ? value.text() : PrintJson(value, JsonStyle::kSpaced));
    out.Markup("</｜DSML｜parameter>\n");
  }
  if (arguments.members().empty()) out.Text("\n");
  out.Markup("</｜DSML｜invoke>\n");
}

void WriteDeepSeekAnswer(const ChatMessage& message, bool reasons, PromptWriter& out) {
  if (reasons) {
    out.Text(message.reasoning);
    out.Markup("</think>");
  }
  out.Text(TextOf(message));
  if (!message.tool_calls.empty()) {
    out.Markup("\n\n<｜DSML｜tool_calls>\n");
    for (const ToolCall& call : message.tool_calls) WriteInvoke(call, out);
    out.Markup("</｜DSML｜tool_calls>");
  }
  out.Markup(kDeepSeekEnd);
}

CallPlaces PlacesOf(const std::vector<ToolCall>& calls) {
  CallPlaces places;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].id.empty()) places[calls[i].id] = i;
  }
  return places;
}

// Answers from message `first_reasoned` on have their reasoning. As in the encoder, an answer has
// its opening only if it answers the user's turn. Agents put system messages between the two, which
// the encoder does not expect: they are set apart here, and the answer keeps its opening.
void WriteDeepSeekHistory(std::span<const ChatMessage> messages, size_t first_reasoned,
                          PromptWriter& out) {
  CallPlaces places;
  bool awaits_answer = false;
  for (size_t i = 0, count = 1; i < messages.size(); i += count) {
    const ChatMessage& message = messages[i];
    count = 1;
    if (message.role == Role::kSystem) {
      if (awaits_answer && message.HasContent()) out.Text("\n\n");
      out.Text(TextOf(message));
      WriteDsmlTools(message.tools, out);
    } else if (message.role == Role::kAssistant) {
      if (std::exchange(awaits_answer, false)) OpenDeepSeekAnswer(i >= first_reasoned, out);
      WriteDeepSeekAnswer(message, i >= first_reasoned, out);
      if (!message.tool_calls.empty()) places = PlacesOf(message.tool_calls);
    } else {
      while (i + count < messages.size() && IsUserPart(messages[i + count])) ++count;
      WriteUserTurn(messages.subspan(i, count), places, out);
      awaits_answer = true;
    }
  }
}

// Returns the index of the first of `messages` that may keep its reasoning.
size_t FirstReasoned(std::span<const ChatMessage> messages, const ChatRequest& request) {
  if (request.effort == Effort::kNone) return messages.size();
  // A conversation with tools always keeps all of its reasoning.
  if (!request.AllTools().empty() || request.keep_old_reasoning.value_or(false)) return 0;
  size_t first = messages.size();
  while (first > 0 && !IsUserPart(messages[first - 1])) --first;
  return first;
}

}  // namespace

void OpenDeepSeekAnswer(bool reasons, PromptWriter& out) {
  out.Markup(kDeepSeekAssistant);
  out.Markup(reasons ? "<think>" : "</think>");
}

void WriteDeepSeekPrompt(const ChatRequest& request, Effort effort, PromptWriter& out) {
  std::span messages =
      std::span(request.messages).first(request.messages.size() - (request.prefill ? 1 : 0));
  const bool has_system = !messages.empty() && messages.front().role == Role::kSystem;
  out.Markup(kDeepSeekBeginning);
  out.Text(effort == Effort::kHigh  ? kHighEffortWords
           : effort == Effort::kMax ? kMaxEffortWords
                                    : "");
  WriteFirstSystem(has_system ? &messages.front() : nullptr, request, out);
  messages = messages.subspan(has_system ? 1 : 0);
  WriteDeepSeekHistory(messages, FirstReasoned(messages, request), out);
  if (!request.prefill && !messages.empty() && messages.back().role == Role::kAssistant) return;
  const bool reasons = effort != Effort::kNone;
  OpenDeepSeekAnswer(reasons, out);
  if (!request.prefill) return;
  const ChatMessage& partial = request.messages.back();
  if (reasons) out.Text(partial.reasoning);
  if (reasons && partial.HasContent()) out.Markup("</think>");
  out.Text(TextOf(partial));
}

}  // namespace sluice
