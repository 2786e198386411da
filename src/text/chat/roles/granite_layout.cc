// The conversations of Granite 3.0 and 3.1, in which the tools and their results have roles of
// their own, and a turn's tool calls are one JSON list.

#include <ctime>
#include <utility>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "text/chat/calls/json_calls.h"
#include "text/chat/roles/role_writer.h"

namespace sluice {
namespace {

// Granite 3.1 was trained on these very words.
constexpr std::string_view kGraniteSystemMessage =
    "Knowledge Cutoff Date: April 2024.\nToday's Date: {:%B %d, %Y}.\n"
    "You are Granite, developed by IBM. You are a helpful AI assistant";
constexpr std::string_view kGraniteToolsNote =
    " with access to the following tools. When a tool is required to answer the user's query, "
    "respond with <|tool_call|> followed by a JSON list of tools used. If a tool does not exist in "
    "the provided list of tools, notify the user that you do not have the ability to fulfill the "
    "request";

void WriteGraniteSystem(const RoleHistory& history, bool has_default, RoleWriter& out) {
  // The default message is written as markup, so only what follows it is in `text`.
  const bool writes_default = has_default && history.system == nullptr;
  std::optional<std::string> text;
  if (history.system != nullptr) text = TextOf(*history.system);
  if (writes_default) text = ".";
  text = history.WithResponseFormat(std::move(text));
  if (!text) return;
  out.Open(Role::kSystem);
  if (writes_default) {
    const std::time_t now = std::time(nullptr);
    std::tm today = {};
    localtime_r(&now, &today);
    out.Text(fmt::format(kGraniteSystemMessage, today));
    if (!history.request.tools.empty()) out.Markup(kGraniteToolsNote);
  }
  out.Text(*text);
  out.End();
}

void WriteGranite30Tools(const std::vector<Json>& tools, RoleWriter& out) {
  out.OpenAs("available_tools");
  for (const Json& tool : tools)
    out.Text((&tool == &tools.front() ? "\n" : "\n\n") + PrintJson(tool, JsonStyle::kIndented));
  out.End();
}

void WriteGranite31Tools(const std::vector<Json>& tools, RoleWriter& out) {
  out.OpenAs("tools");
  out.Text(PrintJson(Json::Array(tools), JsonStyle::kIndented));
  out.End();
}

// The templates ignore a message's tool_calls, and expect them within its content. So they are
// written there, as the model writes them: `opening`, and then the list.
void WriteGraniteCalls(const ChatMessage& message, std::string_view opening, RoleWriter& out) {
  out.Open(Role::kAssistant);
  out.Text(TextOf(message));
  out.Markup(opening);
  std::string_view separator = "[";
  for (const ToolCall& call : message.tool_calls) {
    out.Text(std::exchange(separator, ", "));
    out.Text(CallAsJson(call, out.style()));
  }
  out.Text("]");
  out.End();
}

}  // namespace

void WriteGranite(const RoleHistory& history, RoleWriter& out) {
  const bool is_31 = out.style().layout == RoleStyle::Layout::kGranite31;
  const std::vector<Json>& tools = history.request.tools;
  if (!tools.empty() && !is_31) WriteGranite30Tools(tools, out);
  WriteGraniteSystem(history, /*has_default=*/is_31, out);
  if (!tools.empty() && is_31) WriteGranite31Tools(tools, out);
  for (const ChatMessage& message : history.messages) {
    if (message.role == Role::kTool) {
      out.OpenAs(is_31 ? "tool" : "tool_response");
      out.Text(TextOf(message));
      out.End();
    } else if (message.tool_calls.empty()) {
      out.Message(message);
    } else {
      WriteGraniteCalls(message, is_31 ? kSpelledListOpening : out.style().call_opening, out);
    }
  }
}

}  // namespace sluice
