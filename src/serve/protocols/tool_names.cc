#include "serve/protocols/tool_names.h"

#include <fmt/format.h>

#include "base/json/json.h"
#include "text/chat/chat_request.h"

namespace sluice::api {

std::string QualifiedName(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with("__") ? "" : "__", name);
}

std::string CustomToolInput(const std::string& arguments) {
  const std::optional<std::vector<JsonArgument>> members = ParseJsonArguments(arguments);
  if (!members) return arguments;
  if (members->empty()) return "";
  // A lone argument is the input, whatever the model has called it.
  for (const JsonArgument& member : *members) {
    if (member.key == kCustomToolArgument || members->size() == 1) return member.text;
  }
  return arguments;
}

bool ToolNames::Add(const ClientTool& tool) {
  return by_qualified_name_.try_emplace(QualifiedName(tool.space, tool.name), tool).second;
}

ClientTool ToolNames::Find(const std::string& name) const {
  if (const auto found = by_qualified_name_.find(name); found != by_qualified_name_.end())
    return found->second;
  const ClientTool* only = nullptr;
  for (const auto& [qualified, tool] : by_qualified_name_) {
    if (tool.name != name) continue;
    if (only != nullptr) return {name};
    only = &tool;
  }
  return only != nullptr ? *only : ClientTool{name};
}

std::vector<std::string> ToolNames::Within(std::string_view space) const {
  std::vector<std::string> names;
  for (const auto& [qualified, tool] : by_qualified_name_) {
    if (tool.space == space) names.push_back(qualified);
  }
  return names;
}

size_t ToolNames::bytes() const {
  constexpr size_t kEntryBytes = 200;
  size_t bytes = 0;
  for (const auto& [qualified, tool] : by_qualified_name_)
    bytes += kEntryBytes + 2 * qualified.size();
  return bytes;
}

}  // namespace sluice::api
