#include "text/chat/kimi_k3/chat_encoder.h"

#include <map>
#include <string>

#include "base/json/json.h"
#include "base/refusal.h"
#include "text/chat/kimi_k3/turn_closer.h"

namespace sluice {
namespace {

using Attributes = std::vector<MarkupWriter::Attribute>;

// The system notes. The model was trained on these very words.
constexpr std::string_view kToolsNote =
    "# Tools\nHere are the available tools, described in JSONSchema.\n\n```json\n{}\n```";
constexpr std::string_view kMoreToolsNote =
    "## New Tools Available\nThe system dynamically extends the toolset via lazy-loading.\n"
    "You have access to all existing and extended tools.\n"
    "Here are the specs for the extended tools.\n\n```json\n{}\n```";
constexpr std::string_view kEffortNote =
    "`thinking_effort` guides on how much to think in your thinking channel (not including the "
    "response channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`.";
constexpr std::string_view kToolRequiredNote =
    "The system is invoked with `tool_choice=required`.\nYou MUST call tools in the next message.";
constexpr std::string_view kNoToolNote =
    "The system is invoked with `tool_choice=none`.\n"
    "You MUST NOT call any tools in the next message.";
constexpr std::string_view kJsonObjectNote =
    "The system is invoked with `response_format=json_object`.\nYour response must be raw JSON "
    "data without markdown code blocks (```json) or any additional formatting.";
constexpr std::string_view kJsonSchemaNote =
    "The system is invoked with `response_format=json_schema`.\nYour response must be raw JSON "
    "data without markdown code blocks (```json) or any additional formatting.\n"
    "The JSON data must match the following schema:\n```json\n{}\n```";

std::string_view FirstChannel(Effort effort) {
  return effort == Effort::kNone ? "response" : "think";
}

void WriteContent(const ChatMessage& message, MarkupWriter& out) {
  for (const ContentPart& part : message.content)
    part.image ? out.Image(part.image) : out.Text(part.text);
}

void OpenMessage(std::string_view role, const std::string& name, MarkupWriter& out) {
  Attributes attributes = {{"role", std::string(role)}};
  if (!name.empty()) attributes.push_back({"name", name});
  out.Open("message", attributes);
}

void CloseMessage(MarkupWriter& out) {
  out.Close("message");
  out.EndMessage();
}

void WriteNote(const char* type, std::string_view text, MarkupWriter& out) {
  out.Element("message", {{"role", "system"}, {"type", type}}, text);
  out.EndMessage();
}

void WriteSystemOrUser(const ChatMessage& message, MarkupWriter& out) {
  if (message.role == Role::kSystem && !message.tools.empty()) {
    WriteNote("tool-declare", fmt::format(kMoreToolsNote, PrintJson(Json::Array(message.tools))),
              out);
    return;
  }
  OpenMessage(message.role == Role::kSystem ? "system" : "user", message.name, out);
  WriteContent(message, out);
  CloseMessage(out);
}

void WriteArguments(std::string_view text, MarkupWriter& out) {
  if (text.empty()) return;
  const std::optional<std::vector<JsonArgument>> arguments = ParseJsonArguments(text);
  if (!arguments) {
    out.Element("json", {{"type", "object"}}, text);
    return;
  }
  for (const JsonArgument& argument : *arguments) {
    const std::string type(JsonTypeName(argument.type));
    out.Element("argument", {{"key", argument.key}, {"type", type}}, argument.text);
  }
}

void WriteAssistant(const ChatMessage& message, Effort effort, MarkupWriter& out) {
  OpenMessage("assistant", message.name, out);
  // Reasoning is written even if it is empty or old: the model was trained with all of it in view.
  if (effort != Effort::kNone) out.Element("think", {}, message.reasoning);
  out.Open("response");
  WriteContent(message, out);
  out.Close("response");
  if (!message.tool_calls.empty()) {
    out.Open("tools");
    int index = 0;
    for (const ToolCall& call : message.tool_calls) {
      out.Open("call", {{"tool", call.name}, {"index", std::to_string(++index)}});
      WriteArguments(call.arguments, out);
      out.Close("call");
    }
    out.Close("tools");
  }
  CloseMessage(out);
}

// The results that answer one assistant message. The prompt has no call ids, so a result's tool
// name and place are all that tie it to its call.
class ToolResults {
 public:
  ToolResults() = default;
  explicit ToolResults(std::span<const ToolCall> calls) : calls_(calls) {
    for (size_t i = 0; i < calls.size(); ++i) {
      if (!calls[i].id.empty()) call_by_id_.try_emplace(calls[i].id, i);
    }
  }

  // `run` is consecutive tool messages, from messages[first] on. They go in the order of the calls
  // if each names its call, and otherwise as they are.
  void Write(std::span<const ChatMessage> run, size_t first, MarkupWriter& out) {
    std::multimap<size_t, const ChatMessage*> by_call;
    for (const ChatMessage& result : run) {
      const auto call = call_by_id_.find(result.tool_call_id);
      if (call != call_by_id_.end()) by_call.emplace(call->second, &result);
    }
    if (by_call.size() == run.size()) {
      for (const auto& [call, result] : by_call) WriteResult(*result, calls_[call].name, out);
      return;
    }
    for (size_t i = 0; i < run.size(); ++i) WriteResult(run[i], InferTool(run[i], first + i), out);
  }

 private:
  const std::string& InferTool(const ChatMessage& result, size_t message_index) const {
    if (!result.name.empty()) return result.name;
    if (written_ < calls_.size()) return calls_[written_].name;
    RefuseInput(
        "messages[{}] is a tool result that answers no call. Give it the tool_call_id of a call "
        "in the assistant message before it, or the tool's name.",
        message_index);
  }

  void WriteResult(const ChatMessage& result, const std::string& tool, MarkupWriter& out) {
    out.Open("message", {{"role", "tool"}, {"tool", tool}, {"index", std::to_string(++written_)}});
    WriteContent(result, out);
    CloseMessage(out);
  }

  std::span<const ToolCall> calls_;
  std::map<std::string_view, size_t> call_by_id_;
  size_t written_ = 0;
};

void WriteHistory(std::span<const ChatMessage> messages, Effort effort, MarkupWriter& out) {
  ToolResults results;
  for (size_t first = 0, end = 0; first < messages.size(); first = end) {
    const ChatMessage& message = messages[first];
    end = first + 1;
    if (message.role == Role::kTool) {
      while (end < messages.size() && messages[end].role == Role::kTool) ++end;
      results.Write(messages.subspan(first, end - first), first, out);
    } else if (message.role == Role::kAssistant) {
      WriteAssistant(message, effort, out);
      results = ToolResults(message.tool_calls);
    } else {
      WriteSystemOrUser(message, out);
    }
  }
}

void WriteLeadingNotes(const ChatRequest& request, MarkupWriter& out) {
  if (!request.tools.empty()) {
    WriteNote("tool-declare", fmt::format(kToolsNote, PrintJson(Json::Array(request.tools))), out);
  }
  if (request.effort != Effort::kNone) {
    const Effort effort = request.effort == Effort::kDefault ? Effort::kMax : request.effort;
    WriteNote("thinking-effort", fmt::format(kEffortNote, EffortName(effort)), out);
  }
}

void WriteTrailingNotes(const ChatRequest& request, MarkupWriter& out) {
  if (!request.AllTools().empty()) {
    if (request.tool_choice == ToolChoice::kRequired) {
      WriteNote("tool-choice", kToolRequiredNote, out);
    } else if (request.tool_choice == ToolChoice::kNone) {
      WriteNote("tool-choice", kNoToolNote, out);
    }
  }
  if (request.response_format == ResponseFormat::kJsonObject) {
    WriteNote("response-format", kJsonObjectNote, out);
  } else if (request.response_format == ResponseFormat::kJsonSchema) {
    WriteNote("response-format", fmt::format(kJsonSchemaNote, PrintJson(request.response_schema)),
              out);
  }
}

void WriteGenerationPrompt(Effort effort, MarkupWriter& out) {
  OpenMessage("assistant", "", out);
  out.Open(FirstChannel(effort));
}

// Writes a partial answer for the model to continue, and leaves open the last channel that has
// text.
void WritePrefill(const ChatMessage& message, Effort effort, MarkupWriter& out) {
  OpenMessage("assistant", "", out);
  const bool has_reasoning = effort != Effort::kNone && !message.reasoning.empty();
  if (has_reasoning) {
    out.Open("think");
    out.Text(message.reasoning);
  }
  if (message.HasContent()) {
    if (has_reasoning) out.Close("think");
    out.Open("response");
    WriteContent(message, out);
  }
}

}  // namespace

ChatPrompt ChatEncoder::Compose(const ChatRequest& request) const {
  SLUICE_CHECK(!request.prefill || !request.messages.empty());
  const size_t history_size = request.messages.size() - (request.prefill ? 1 : 0);

  MarkupWriter out(tokenizer_, control_);
  WriteLeadingNotes(request, out);
  WriteHistory(std::span(request.messages).first(history_size), request.effort, out);
  WriteTrailingNotes(request, out);
  if (request.prefill) {
    WritePrefill(request.messages.back(), request.effort, out);
  } else {
    WriteGenerationPrompt(request.effort, out);
  }
  return out.Take();
}

ChatPrompt ChatEncoder::ComposeNextTurn(std::span<const TokenId> generated, const ChatMessage& user,
                                        Effort effort) const {
  MarkupWriter out(tokenizer_, control_);
  CloseTurn(tokenizer_, FirstChannel(effort), generated, out);
  WriteSystemOrUser(user, out);
  WriteGenerationPrompt(effort, out);
  return out.Take();
}

// Notes on tool_choice and response_format follow the history, and the next turn lacks them there.
TurnMarks ChatEncoder::FindMarks(std::span<const TokenId> prompt) const {
  MarkupReader reader(tokenizer_, control_);
  TurnMarks marks;
  std::optional<Tag> opening;  // The opening tag of the current message.
  size_t start = 0, notes_start = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    if (!opening) opening = reader.Push(prompt[i]).tag;
    if (prompt[i] != control_.end_of_message) continue;
    const Tag tag = std::exchange(opening, std::nullopt).value_or(Tag{});
    const bool system = tag.Attribute("role") == "system";
    const std::optional<std::string> type = tag.Attribute("type");
    if (system && (type == "tool-choice" || type == "response-format")) {
      marks.history_end = notes_start;
    } else {
      if (system && marks.system_end == start) marks.system_end = i + 1;
      marks.last_message = start;
      marks.history_end = 0;
      notes_start = i + 1;
    }
    start = i + 1;
  }
  return marks;
}

}  // namespace sluice
