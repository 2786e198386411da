#include "serve/protocols/tool_definition.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "text/chat/chat_request.h"

namespace sluice::api {
namespace {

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

void RejectToolType(const Field& tool) {
  tool["type"].Reject("a tool that the client defines and runs, such as a function");
}

bool IsHostedSearch(const Field& tool) {
  return tool["type"].String().starts_with("tool_search") && !IsClientSearch(tool);
}

Field ToolMembers(const Field& tool) {
  if (tool["name"].given() && !tool["function"].given()) return tool;
  for (const Field& nested : {tool["function"], tool["custom"], tool["allowed_tools"]}) {
    if (nested.given()) return nested;
  }
  return tool;
}

const std::string& CheckedToolName(const Field& name) {
  constexpr size_t kMaxNameBytes = 256;
  if (name.String().empty() || name.String().size() > kMaxNameBytes)
    name.Reject(fmt::format("a name of 1 to {} bytes", kMaxNameBytes));
  return name.String();
}

ToolDefinition ReadToolDefinition(Vendor vendor, const Field& tool, Warnings& warnings,
                                  const std::string& space, std::string_view preface) {
  using Kind = ClientTool::Kind;
  const std::string& type = tool["type"].String();
  if (!IsClientTool(tool)) RejectToolType(tool);
  // Anthropic calls every tool that the client defines "custom".
  const bool anthropic = vendor == Vendor::kAnthropic;
  const Kind kind = type == "tool_search"            ? Kind::kSearch
                    : type == "custom" && !anthropic ? Kind::kCustom
                                                     : Kind::kFunction;
  const Field members = ToolMembers(tool);
  const Field parameters = members[anthropic ? "input_schema" : "parameters"];
  if (parameters.given()) parameters.Required(Json::Type::kObject);
  ToolDefinition read = {
      .client = {kind == Kind::kSearch ? type : CheckedToolName(members["name"]), space, kind},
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
    warnings.Add(
        fmt::format("The grammar of {} is shown to the model, but not enforced.", tool.path()));
  return read;
}

}  // namespace sluice::api
