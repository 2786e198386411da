#include "serve/protocols/tool_set.h"

#include <algorithm>
#include <utility>

#include <fmt/ranges.h>

#include "base/hash.h"
#include "text/chat/content_parts.h"

namespace sluice::api {
namespace {

using Type = Json::Type;

// Whether the vendor's own service runs tools of this type, and a model can do without them.
bool IsHostedTool(std::string_view type) {
  constexpr std::string_view kStarts[] = {"web_search",       "web_fetch",      "image_generation",
                                          "code_interpreter", "code_execution", "advisor"};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view each) { return type.starts_with(each); });
}

bool IsClientSearch(const Field& tool) {
  return tool["type"].String() == "tool_search" && tool["execution"].String() == "client";
}

bool IsClientTool(const Field& tool) {
  const std::string& type = tool["type"].String();
  return type.empty() || type == "function" || type == "custom" || IsClientSearch(tool);
}

[[noreturn]] void RejectToolType(const Field& tool) {
  tool["type"].Reject("a tool that the client defines and runs, such as a function");
}

// Whether the tool asks the vendor's service to search the deferred tools. Offering all of them
// gives the model the same choice.
bool IsHostedSearch(const Field& tool) {
  return tool["type"].String().starts_with("tool_search") && !IsClientSearch(tool);
}

// Chat Completions puts the members of a tool or a choice into an object, and Responses does not.
Field MembersOf(const Field& tool) {
  if (tool["name"].given() && !tool["function"].given()) return tool;
  for (const Field& nested : {tool["function"], tool["custom"], tool["allowed_tools"]}) {
    if (nested.given()) return nested;
  }
  return tool;
}

const std::string& CheckedName(const Field& name) {
  constexpr size_t kMaxNameBytes = 256;
  if (name.String().empty() || name.String().size() > kMaxNameBytes)
    name.Reject(fmt::format("a name of 1 to {} bytes", kMaxNameBytes));
  return name.String();
}

Json CustomToolParameters() {
  return ParseJson(fmt::format(
      R"({{"type": "object", "properties": {{"{0}": {{"type": "string"}}}}, "required": ["{0}"]}})",
      kCustomToolArgument));
}

// Returns the grammar that a custom tool's input should follow, which may be absent.
Field CustomGrammar(const Field& members) {
  const Field format = members["format"];
  return format["grammar"].given() ? format["grammar"] : format;
}

void AppendParagraph(std::string_view paragraph, std::string& text) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

std::string DescriptionOf(const Field& members, std::string_view preface) {
  std::string text(preface);
  AppendParagraph(members["description"].String(), text);
  if (const Field grammar = CustomGrammar(members); grammar["definition"].given()) {
    AppendParagraph(fmt::format("The {} must match this {} grammar:\n{}", kCustomToolArgument,
                                grammar["syntax"].String(), grammar["definition"].String()),
                    text);
  }
  if (const Field examples = members["input_examples"]; !examples.Items().empty())
    AppendParagraph("Examples of arguments: " + PrintJson(examples.value(), JsonStyle::kSpaced),
                    text);
  return text;
}

}  // namespace

ToolSet::Tool ToolSet::ReadOne(const Field& tool, const std::string& space,
                               std::string_view preface) const {
  using Kind = ClientTool::Kind;
  const std::string& type = tool["type"].String();
  if (!IsClientTool(tool)) RejectToolType(tool);
  // Anthropic calls every tool that the client defines "custom".
  const bool anthropic = vendor_ == Vendor::kAnthropic;
  const Kind kind = type == "tool_search"            ? Kind::kSearch
                    : type == "custom" && !anthropic ? Kind::kCustom
                                                     : Kind::kFunction;
  const Field members = MembersOf(tool);
  const Field parameters = members[anthropic ? "input_schema" : "parameters"];
  if (parameters.given()) parameters.Required(Type::kObject);
  Tool read = {.client = {kind == Kind::kSearch ? type : CheckedName(members["name"]), space, kind},
               .deferred = members["defer_loading"].IsTrue()};
  // The model was trained on this form, so all of its members go into the prompt as they are.
  if (type == "function" && tool["function"].given() && space.empty()) {
    read.declaration = tool.value();
    return read;
  }
  std::vector<Json::Member> function = {
      {"name", Json::String(QualifiedName(space, read.client.name))}};
  if (std::string text = DescriptionOf(members, preface);
      !text.empty() || members["description"].given())
    function.push_back({"description", Json::String(std::move(text))});
  if (kind == Kind::kCustom || parameters.given())
    function.push_back(
        {"parameters", kind == Kind::kCustom ? CustomToolParameters() : parameters.value()});
  if (members["strict"].IsTrue()) function.push_back({"strict", Json::Boolean(true)});
  read.declaration = Json::Object(
      {{"type", Json::String("function")}, {"function", Json::Object(std::move(function))}});
  if (CustomGrammar(members)["definition"].given())
    warnings_.Add(
        fmt::format("The grammar of {} is shown to the model, but not enforced.", tool.path()));
  return read;
}

std::vector<ToolSet::Tool> ToolSet::Read(const Field& tool) {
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
  if (IsClientTool(tool)) return {ReadOne(tool, "", "")};
  if (type != "namespace") {
    if (!unknown_) unknown_.emplace(tool);
    return {};
  }
  const std::string& space = CheckedName(tool["name"]);
  // The namespace's description is given once, with its first tool.
  std::string preface = tool["description"].String();
  if (!preface.empty())
    preface = fmt::format("The tools named {}: {}", QualifiedName(space, "*"), preface);
  std::vector<Tool> tools;
  for (const Field& each : tool["tools"].Items())
    tools.push_back(ReadOne(each, space, std::exchange(preface, "")));
  return tools;
}

void ToolSet::Register(const Tool& tool, const Field& field) {
  if (!names_.Add(tool.client)) MembersOf(field)["name"].Reject("a name that no other tool has");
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
    for (Tool& tool : Read(field)) {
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
    field["function"].Required(Type::kObject);
    Register(ReadOne(field, "", ""), field);
  }
}

void ToolSet::Load(const std::string& name) {
  removed_.erase(name);
  if (auto node = deferred_.extract(name)) loaded_.push_back(std::move(node.mapped()));
}

std::vector<std::string> ToolSet::Define(const Field& tool) {
  std::vector<std::string> names;
  for (Tool& each : Read(tool)) {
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
  const Field members = MembersOf(reference);
  const std::string& name = CheckedName(members["name"]);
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
  if (!choice.Is(Type::kObject)) {
    ChooseMode(choice);
  } else if (const std::string& type = choice["type"].String(); type == "allowed_tools") {
    ChooseAllowed(MembersOf(choice));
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
