#include "text/chat/chat_request.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "image/data_url.h"

namespace sluice {
namespace {

using Type = Json::Type;

// Returns `first`, or `second` if that is empty. They are two spellings of one field.
std::string EitherString(const Field& first, const Field& second) {
  return first.String().empty() ? second.String() : first.String();
}

Role ParseRole(const Field& field) {
  const std::string& name = field.String();
  if (name == "system" || name == "developer") return Role::kSystem;
  if (name == "user") return Role::kUser;
  if (name == "assistant") return Role::kAssistant;
  if (name == "tool") return Role::kTool;
  field.Reject("system, developer, user, assistant or tool");
}

ContentPart ParsePart(const Field& part) {
  const Field type = part["type"];
  if (type.String() == "image_url" || type.String() == "image")
    return ParseImageUrl(part[part["image"].given() ? "image" : "image_url"]);
  if (type.given() && type.String() != "text") type.Reject(R"("text" or "image_url")");
  return part["text"].Required(Type::kString).text();
}

std::vector<ContentPart> ParseContent(const Field& field) {
  if (field.Is(Type::kString)) return {field.String()};
  if (field.given() && !field.Is(Type::kArray)) field.Reject("a string or an array of parts");
  std::vector<ContentPart> parts;
  for (const Field& part : field.Items())
    parts.emplace_back(ParsePart(part)).ends_shared_prefix = part["cache_control"].given();
  return parts;
}

std::vector<Json> ParseTools(const Field& field) {
  std::vector<Json> tools;
  for (const Field& tool : field.Items()) tools.push_back(tool.Required(Type::kObject));
  return tools;
}

ToolCall ParseToolCall(const Field& field) {
  ToolCall call{.id = field["id"].String(),
                .name = field["function"]["name"].Required(Type::kString).text()};
  const Field arguments = field["function"]["arguments"];
  // A chat format copies values from this text, so an object is printed as Python would print it.
  call.arguments = arguments.Is(Type::kObject) ? PrintJson(arguments.value(), JsonStyle::kSpaced)
                                               : arguments.String();
  return call;
}

// A message whose text is under a wrong key must not pass for an empty one. Some clients leave out
// an empty content, though, so in roles other than the user's only such a key is refused.
void CheckContentIsGiven(const Field& message, Role role) {
  const Field content = message["content"];
  if (content.given()) return;
  for (const auto& [key, value] : message.value().members()) {
    constexpr std::string_view kMistaken[] = {"content", "contents", "text", "message", "parts"};
    if (value.is_null() || std::ranges::count(kMistaken, Lowered(key)) == 0) continue;
    Fail(ErrorKind::kInput, R"({} is missing. The message has the key {}; name it "content".)",
         content.path(), QuoteJson(key));
  }
  if (role == Role::kUser) content.Reject("a string or an array of parts");
}

ChatMessage ParseMessage(const Field& field) {
  ChatMessage message{.role = ParseRole(field["role"]),
                      .content = ParseContent(field["content"]),
                      .name = field["name"].String()};
  CheckContentIsGiven(field, message.role);
  if (message.role == Role::kSystem) {
    message.tools = ParseTools(field["tools"]);
  } else if (message.role == Role::kAssistant) {
    message.reasoning = EitherString(field["reasoning_content"], field["reasoning"]);
    message.reasoning_given = field["reasoning_content"].given() || field["reasoning"].given();
    for (const Field& call : field["tool_calls"].Items()) {
      message.tool_calls.push_back(ParseToolCall(call));
    }
  } else if (message.role == Role::kTool) {
    message.name = EitherString(field["tool"], field["name"]);
    message.tool_call_id = field["tool_call_id"].String();
  }
  return message;
}

// Moonshot, vLLM and OpenAI each spell the effort their own way, and win in that order.
Effort ParseThinking(const Field& body, Effort default_effort) {
  const Field thinking = body["thinking"];
  const Field options = body["chat_template_kwargs"];
  if (thinking["type"].String() == "disabled" || options["thinking"].IsFalse() ||
      options["enable_thinking"].IsFalse()) {
    return Effort::kNone;
  }
  for (const Field& field : {thinking["effort"], options["thinking_effort"],
                             options["reasoning_effort"], body["reasoning_effort"]}) {
    if (field.given()) return ParseEffort(field);
  }
  const bool asked_for = thinking["type"].String() == "enabled" || options["thinking"].IsTrue() ||
                         options["enable_thinking"].IsTrue();
  return asked_for && default_effort == Effort::kNone ? Effort::kDefault : default_effort;
}

// Qwen's templates and DeepSeek's encoder have this option under opposite names.
std::optional<bool> ParseKeepOldReasoning(const Field& options) {
  if (options["preserve_thinking"].given()) return options["preserve_thinking"].IsTrue();
  if (options["drop_thinking"].given()) return options["drop_thinking"].IsFalse();
  return std::nullopt;
}

std::optional<size_t> ParseThinkingBudget(const Field& body) {
  for (const Field& field : {body["thinking"]["budget_tokens"], body["thinking_token_budget"],
                             body["thinking_budget"]}) {
    if (field.given()) return field.Integer(0, INT64_MAX);
  }
  return std::nullopt;
}

void ParseToolChoice(const Field& field, ChatRequest& request) {
  if (field.Is(Type::kObject)) {
    request.named_tool = field["function"]["name"].String();
    if (!request.named_tool.empty()) request.tool_choice = ToolChoice::kNamed;
  } else if (field.String() == "none") {
    request.tool_choice = ToolChoice::kNone;
  } else if (field.String() == "required") {
    request.tool_choice = ToolChoice::kRequired;
  }
}

}  // namespace

std::pair<ResponseFormat, Json> ParseResponseFormat(const Field& field) {
  const std::string type = field["type"].String();
  if (type == "json_schema")
    return {ResponseFormat::kJsonSchema, field["json_schema"]["schema"].value()};
  return {type == "json_object" ? ResponseFormat::kJsonObject : ResponseFormat::kText, {}};
}

std::optional<Effort> ParseEffort(std::string_view name) {
  if (name == "none") return Effort::kNone;
  if (name == "low" || name == "minimal") return Effort::kLow;
  if (name == "high" || name == "medium") return Effort::kHigh;
  if (name == "max" || name == "xhigh") return Effort::kMax;
  return std::nullopt;
}

Effort ParseEffort(const Field& field) {
  if (const std::optional<Effort> effort = ParseEffort(field.String())) return *effort;
  field.Reject("none, minimal, low, medium, high, xhigh or max");
}

std::string_view EffortName(Effort effort) {
  constexpr std::string_view kNames[] = {"none", "low", "high", "max", "default"};
  return kNames[static_cast<int>(effort)];
}

ImagePtr ParseImageUrl(const Field& field) {
  const Field url = field.Is(Type::kObject) ? field["url"] : field;
  return ImageFromDataUrl(url.path(), url.Required(Type::kString).text());
}

bool ChatMessage::HasContent() const {
  return std::ranges::any_of(
      content, [](const ContentPart& part) { return part.image || !part.text.empty(); });
}

bool ChatMessage::HasImages() const {
  return std::ranges::any_of(content,
                             [](const ContentPart& part) { return part.image != nullptr; });
}

bool ChatRequest::StartsInReasoning() const {
  if (effort == Effort::kNone) return false;
  return !prefill || !messages.back().HasContent();
}

std::vector<const Json*> ChatRequest::AllTools() const {
  std::vector<const Json*> all;
  all.reserve(tools.size());
  for (const Json& tool : tools) all.push_back(&tool);
  for (const ChatMessage& message : messages) {
    for (const Json& tool : message.tools) all.push_back(&tool);
  }
  return all;
}

bool ChatRequest::LimitsResponse() const {
  const std::vector<const Json*> all = AllTools();
  const auto strict = [](const Json* tool) { return (*tool)["function"]["strict"].is_true(); };
  const bool limits_calls =
      tool_choice != ToolChoice::kAuto || !parallel_tool_calls || std::ranges::any_of(all, strict);
  return response_format != ResponseFormat::kText || (!all.empty() && limits_calls);
}

ChatRequest ParseChatRequest(const Json& body, Effort default_effort) {
  const Field root(body, "");
  root.Required(Type::kObject);
  const std::vector<Field> messages = root["messages"].Items();
  if (messages.empty()) root["messages"].Reject("an array of at least one message");

  ChatRequest request;
  for (const Field& message : messages) request.messages.push_back(ParseMessage(message));
  request.effort = ParseThinking(root, default_effort);
  request.thinking_budget = ParseThinkingBudget(root);
  request.keep_old_reasoning = ParseKeepOldReasoning(root["chat_template_kwargs"]);
  request.prefill =
      request.messages.back().role == Role::kAssistant && messages.back()["partial"].IsTrue();
  request.tools = ParseTools(root["tools"]);
  ParseToolChoice(root["tool_choice"], request);
  request.parallel_tool_calls = !root["parallel_tool_calls"].IsFalse();
  std::tie(request.response_format, request.response_schema) =
      ParseResponseFormat(root["response_format"]);
  request.response_schema_strict = root["response_format"]["json_schema"]["strict"].IsTrue();
  return request;
}

}  // namespace sluice
