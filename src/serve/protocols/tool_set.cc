#include "serve/protocols/tool_set.h"

#include <algorithm>
#include <utility>

#include <fmt/ranges.h>

#include "base/hash.h"
#include "text/chat/content_parts.h"

namespace sluice::api {

std::vector<ToolDefinition> ToolSet::Read(const Field& tool) {
  const std::string& type = tool["type"].String();
  if (IsHostedSearch(tool)) return {};
  if (IsHostedTool(type)) {
    const std::string sentence = fmt::format(
        "{} is a tool that the server would have to run, and Sluice runs none.", tool.path());
    warnings_.Add(sentence + " The model was not offered it.");
    hosted_names_.insert(tool["name"].String());
    if (!hosted_) hosted_ = std::make_shared<Refusal>(sentence + " Offer a function instead.");
    return {};
  }
  if (IsClientTool(tool)) return {ReadToolDefinition(vendor_, tool, warnings_)};
  if (type != "namespace") {
    if (!unknown_) unknown_.emplace(tool);
    return {};
  }
  const std::string& space = CheckedToolName(tool["name"]);
  // The namespace's description is given once, with its first tool.
  std::string preface = tool["description"].String();
  if (!preface.empty())
    preface = fmt::format("The tools named {}: {}", QualifiedName(space, "*"), preface);
  std::vector<ToolDefinition> tools;
  for (const Field& each : tool["tools"].Items())
    tools.push_back(
        ReadToolDefinition(vendor_, each, warnings_, space, std::exchange(preface, "")));
  return tools;
}

void ToolSet::Register(const ToolDefinition& tool, const Field& field) {
  if (!names_.Add(tool.client)) ToolMembers(field)["name"].Reject("a name that no other tool has");
  checksums_[tool.name()] = TextChecksum(PrintJson(tool.declaration["function"]));
}

void ToolSet::Offer(const Field& tools) {
  const std::vector<Field> fields = tools.Items();
  // With Anthropic, any of the client's tools may be the one that searches.
  const bool defers = vendor_ == Vendor::kAnthropic ? std::ranges::none_of(fields, IsHostedSearch)
                                                    : std::ranges::any_of(fields, IsClientSearch);
  chat_.tools.clear();
  for (const Field& field : fields) {
    chat_.tools_end_shared_prefix = chat_.tools_end_shared_prefix || HasCacheMark(field);
    for (ToolDefinition& tool : Read(field)) {
      Register(tool, field);
      if (defers && tool.deferred) {
        deferred_.emplace(tool.name(), tool.declaration);
      } else {
        chat_.tools.push_back(std::move(tool.declaration));
      }
    }
  }
  // Without a tool that searches, the deferred ones could never be loaded.
  if (!chat_.tools.empty()) return;
  for (auto& [name, declaration] : std::exchange(deferred_, {}))
    chat_.tools.push_back(std::move(declaration));
}

void ToolSet::NoteDeclared(const Field& tools) {
  for (const Field& field : tools.Items()) {
    if (field["type"].String() != "function") field["type"].Reject(R"("function")");
    field["function"].Required(Json::Type::kObject);
    Register(ReadToolDefinition(vendor_, field, warnings_), field);
  }
}

void ToolSet::Load(const std::string& name) {
  removed_.erase(name);
  if (auto node = deferred_.extract(name)) loaded_.push_back(std::move(node.mapped()));
}

std::vector<std::string> ToolSet::Define(const Field& tool) {
  std::vector<std::string> names;
  for (ToolDefinition& each : Read(tool)) {
    Load(names.emplace_back(each.name()));
    names_.Add(each.client);
    // A search finds the same tools again and again, but a new definition has to be declared.
    const uint64_t checksum = TextChecksum(PrintJson(each.declaration["function"]));
    if (std::exchange(checksums_[names.back()], checksum) != checksum)
      loaded_.push_back(std::move(each.declaration));
  }
  return names;
}

std::string ToolSet::Remove(const Field& reference) {
  const std::vector<std::string> names = NamesIn(reference);
  removed_.insert(names.begin(), names.end());
  return fmt::format("These tools are no longer available: {}.", fmt::join(names, ", "));
}

void ToolSet::DeclareLoaded() {
  if (!loaded_.empty())
    chat_.messages.push_back({.role = Role::kSystem, .tools = std::exchange(loaded_, {})});
}

void ToolSet::ChooseMode(const Field& mode) {
  const std::string& name = mode.String();
  if (name == "required" || name == "any") {
    chat_.tool_choice = ToolChoice::kRequired;
  } else if (name == "none") {
    chat_.tool_choice = ToolChoice::kNone;
  } else if (!name.empty() && name != "auto") {
    mode.Reject("auto, none, required, any or a tool");
  }
}

std::vector<std::string> ToolSet::NamesIn(const Field& reference) const {
  const std::string& type = reference["type"].String();
  if (IsHostedTool(type)) return {};
  if (type == "tool_search") return {type};
  const Field members = ToolMembers(reference);
  const std::string& name = CheckedToolName(members["name"]);
  if (type == "namespace") return names_.Within(name);
  const ClientTool tool = names_.Find(QualifiedName(members["namespace"].String(), name));
  return {QualifiedName(tool.space, tool.name)};
}

void ToolSet::OfferNow(const std::string& name) {
  if (auto node = deferred_.extract(name)) chat_.tools.push_back(std::move(node.mapped()));
}

void ToolSet::ChooseAllowed(const Field& allowed) {
  ChooseMode(allowed["mode"]);
  std::set<std::string> names;
  for (const Field& each : allowed["tools"].Items()) {
    for (const std::string& name : NamesIn(each)) {
      if (!checksums_.contains(name)) each.Reject("one of the request's tools");
      OfferNow(name);
      names.insert(name);
    }
  }
  AllowOnly(std::move(names));
}

void ToolSet::AllowOnly(std::set<std::string> names) {
  for (const std::string& name : removed_) names.erase(name);
  chat_.allowed_tools = std::move(names);
  if (!chat_.allowed_tools.empty()) return;
  if (chat_.ForcesCall()) RefuseInput("tool_choice asks for a call, but no function is allowed.");
  chat_.tool_choice = ToolChoice::kNone;
}

void ToolSet::Choose(const Field& choice) {
  bool wants_hosted = false;
  if (!choice.Is(Json::Type::kObject)) {
    ChooseMode(choice);
  } else if (const std::string& type = choice["type"].String(); type == "allowed_tools") {
    ChooseAllowed(ToolMembers(choice));
  } else if (type.empty() || type == "function" || type == "custom" || type == "tool") {
    chat_.tool_choice = ToolChoice::kNamed;
    OfferNow(chat_.named_tool = NamesIn(choice).front());
    wants_hosted = hosted_names_.contains(chat_.named_tool);
  } else if (IsHostedTool(type) && hosted_) {
    wants_hosted = true;
  } else {
    ChooseMode(choice["type"]);
  }
  if (chat_.tool_choice == ToolChoice::kNone) return;
  if (unknown_) RejectToolType(*unknown_);
  // A request whose only tools are hosted ones is there to use them. The model would make up their
  // results.
  if (hosted_ && (wants_hosted || chat_.AllTools().empty())) throw Refusal(*hosted_);
  if (removed_.empty() || !chat_.allowed_tools.empty()) return;
  std::set<std::string> all;
  for (const Json* tool : chat_.AllTools()) all.insert((*tool)["function"]["name"].text());
  AllowOnly(std::move(all));
}

}  // namespace sluice::api
