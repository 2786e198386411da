#include "text/chat/chat_request.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/refusal.h"
#include "text/chat/content_parts.h"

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
  if (name == "tool" || name == "function") return Role::kTool;
  field.Reject("system, developer, user, assistant or tool");
}

ContentPart ParsePart(const Field& part) {
  const std::string& type = part["type"].String();
  if (type == "image_url" || type == "image")
    return ImageAt(part[part["image"].given() ? "image" : "image_url"]);
  if (type == "file") return FileAt(part["file"]);
  return TextOrUnreadable(part);
}

// Parts of text are joined as they are, as the models' templates do. A file or a note stands apart.
void ParseContent(const Field& field, ChatMessage& message) {
  if (field.Is(Type::kString)) return message.content.push_back(field.String());
  if (field.given() && !field.Is(Type::kArray)) field.Reject("a string or an array of parts");
  bool apart = false;
  for (const Field& each : field.Items()) {
    const std::string& type = each["type"].String();
    if (message.role == Role::kAssistant && (type == "thinking" || type == "reasoning")) {
      message.reasoning += each.value()[type].text() + each.value()["text"].text();
      continue;
    }
    ContentPart part = ParsePart(each);
    part.ends_shared_prefix = HasCacheMark(each);
    const bool follows = std::exchange(apart, type == "file" || part.unreadable);
    follows || apart ? AppendBlock(std::move(part), message)
                     : message.content.push_back(std::move(part));
  }
}

std::vector<Json> ParseTools(const Field& field) {
  std::vector<Json> tools;
  for (const Field& tool : field.Items()) tools.push_back(tool.Required(Type::kObject));
  return tools;
}

ToolCall ParseFunctionCall(const Field& function, std::string id) {
  return {std::move(id), function["name"].Required(Type::kString).text(),
          ParseCallArguments(function["arguments"])};
}

ToolCall ParseToolCall(const Field& field) {
  const Field custom = field["custom"];
  if (!custom.given()) return ParseFunctionCall(field["function"], field["id"].String());
  return {field["id"].String(), custom["name"].Required(Type::kString).text(),
          CustomToolArguments(custom["input"].String())};
}

// A message whose text is under a wrong key must not pass for an empty one. Some clients leave out
// an empty content, though, so in roles other than the user's only such a key is refused.
void CheckContentIsGiven(const Field& message, Role role) {
  const Field content = message["content"];
  if (content.given()) return;
  for (const auto& [key, value] : message.value().members()) {
    constexpr std::string_view kMistaken[] = {"content", "contents", "text", "message", "parts"};
    if (value.is_null() || std::ranges::count(kMistaken, Lowered(key)) == 0) continue;
    RefuseInput(R"({} is missing. The message has the key {}; name it "content".)", content.path(),
                QuoteJson(key));
  }
  if (role == Role::kUser) content.Reject("a string or an array of parts");
}

ChatMessage ParseMessage(const Field& field) {
  ChatMessage message{.role = ParseRole(field["role"]), .name = field["name"].String()};
  ParseContent(field["content"], message);
  CheckContentIsGiven(field, message.role);
  if (message.role == Role::kSystem) {
    message.tools = ParseTools(field["tools"]);
  } else if (message.role == Role::kAssistant) {
    if (std::string own = EitherString(field["reasoning_content"], field["reasoning"]);
        !own.empty())
      message.reasoning = std::move(own);
    message.reasoning_given = field["reasoning_content"].given() || field["reasoning"].given();
    for (const Field& call : field["tool_calls"].Items()) {
      message.tool_calls.push_back(ParseToolCall(call));
    }
    if (const Field call = field["function_call"]; call.given())
      message.tool_calls.push_back(ParseFunctionCall(call, ""));
  } else if (message.role == Role::kTool) {
    message.name = EitherString(field["tool"], field["name"]);
    message.tool_call_id = field["tool_call_id"].String();
  }
  return message;
}

// Returns the member `key` of a field that is either a switch or an object of settings.
Field Setting(const Field& field, std::string_view key) {
  return field.Is(Type::kObject) ? field[key] : Field(field.value()[key], field.path());
}

// Returns whether `body` turns reasoning on or off, if it does. Off wins.
std::optional<bool> ParseThinkingSwitch(const Field& body) {
  const Field options = body["chat_template_kwargs"];
  const std::string& type = Setting(body["thinking"], "type").String();
  std::optional<bool> on;
  if (!type.empty()) on = type != "disabled";
  const auto note = [&](const Field& field) { on = on.value_or(true) && field.IsTrue(); };
  for (const Field& field : {options["thinking"], options["enable_thinking"],
                             body["enable_thinking"], Setting(body["reasoning"], "enabled")}) {
    if (field.given()) note(field);
  }
  for (const Field& field : {body["thinking"], body["reasoning"], body["think"]}) {
    if (field.Is(Type::kBoolean)) note(field);
  }
  return on;
}

// Moonshot, vLLM, OpenAI and OpenRouter each spell the effort their own way, and win in that order.
Effort ParseThinking(const Field& body, Effort default_effort) {
  const Field options = body["chat_template_kwargs"];
  const std::optional<bool> on = ParseThinkingSwitch(body);
  if (!on.value_or(true)) return Effort::kNone;
  if (on && default_effort == Effort::kNone) default_effort = Effort::kDefault;
  for (const Field& field : {Setting(body["thinking"], "effort"), options["thinking_effort"],
                             options["reasoning_effort"], body["reasoning_effort"],
                             Setting(body["reasoning"], "effort")}) {
    if (field.given()) return ParseEffort(field, default_effort);
  }
  // Ollama's switch may also name an effort.
  return body["think"].Is(Type::kString) ? ParseEffort(body["think"], default_effort)
                                         : default_effort;
}

// Qwen's templates and DeepSeek's encoder have this option under opposite names.
std::optional<bool> ParseKeepOldReasoning(const Field& options) {
  if (options["preserve_thinking"].given()) return options["preserve_thinking"].IsTrue();
  if (options["drop_thinking"].given()) return options["drop_thinking"].IsFalse();
  return std::nullopt;
}

std::optional<size_t> ParseThinkingBudget(const Field& body) {
  for (const Field& field :
       {Setting(body["thinking"], "budget_tokens"), body["thinking_token_budget"],
        body["thinking_budget"], Setting(body["reasoning"], "max_tokens")}) {
    if (field.given()) return ParseTokenLimit(field);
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

// vLLM also takes a schema as text. Its values are not counted with the body's, so they have a
// limit of their own.
Json ParseSchemaField(const Field& field) {
  constexpr size_t kMaxValues = 100'000;
  if (!field.Is(Type::kString)) return field.Required(Type::kObject);
  try {
    return ParseJson(field.String(), kMaxValues);
  } catch (const Error&) {
    field.Reject(fmt::format("an object, or JSON text of at most {} values", kMaxValues));
  }
}

}  // namespace

void ParseResponseFormat(const Field& body, ChatRequest& request) {
  const Field format = body["response_format"];
  const std::string& type = format["type"].String();
  if (type == "json_object" || body["structured_outputs"]["json_object"].IsTrue())
    request.response_format = ResponseFormat::kJsonObject;
  if (type == "json_schema") {
    request.response_format = ResponseFormat::kJsonSchema;
    request.response_schema = format["json_schema"]["schema"].value();
  }
  request.response_schema_strict =
      format["json_schema"]["strict"].IsTrue() || format["strict"].IsTrue();
  for (const Field& schema : {format["schema"], body["json_schema"], body["guided_json"],
                              body["structured_outputs"]["json"]}) {
    if (!schema.given()) continue;
    if (!request.response_schema.is_null()) schema.Reject("absent beside another schema");
    request.response_format = ResponseFormat::kJsonSchema;
    request.response_schema = ParseSchemaField(schema);
    request.response_schema_path = schema.path();
  }
}

std::string ParseCallArguments(const Field& field) {
  // A chat format copies values from this text, so an object is printed as Python would print it.
  return field.Is(Type::kObject) ? PrintJson(field.value(), JsonStyle::kSpaced) : field.String();
}

std::string CustomToolArguments(std::string_view input) {
  return fmt::format("{{{}: {}}}", QuoteJson(kCustomToolArgument), QuoteJson(input));
}

size_t ParseTokenLimit(const Field& field) {
  constexpr std::string_view kWords[] = {"inf", "infinity", "unlimited", "none"};
  if (field.Is(Type::kString) && std::ranges::count(kWords, Lowered(field.String())) != 0)
    return kNoTokenLimit;
  const double number = field.Number();
  if (number == -1 || number >= kNoTokenLimit) return kNoTokenLimit;
  if (number < 0) field.Reject("a number of tokens, or -1 for no limit");
  return field.Integer(0, INT64_MAX);
}

std::optional<Effort> ParseEffort(std::string_view name) {
  if (name == "none") return Effort::kNone;
  if (name == "low" || name == "minimal") return Effort::kLow;
  if (name == "high" || name == "medium") return Effort::kHigh;
  if (name == "max" || name == "xhigh") return Effort::kMax;
  return std::nullopt;
}

Effort ParseEffort(const Field& field, Effort fallback) {
  const std::string name = Lowered(field.String());
  if (name.empty() || name == "auto" || name == "default") return fallback;
  if (const std::optional<Effort> effort = ParseEffort(name)) return *effort;
  field.Reject("none, minimal, low, medium, high, xhigh or max");
}

std::string_view EffortName(Effort effort) {
  constexpr std::string_view kNames[] = {"none", "low", "high", "max", "default"};
  return kNames[static_cast<int>(effort)];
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

bool ChatRequest::MayCall(const std::string& tool) const {
  if (tool_choice == ToolChoice::kNamed && tool != named_tool) return false;
  return allowed_tools.empty() || allowed_tools.contains(tool);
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
  const bool limits_calls = tool_choice != ToolChoice::kAuto || !allowed_tools.empty() ||
                            !parallel_tool_calls || std::ranges::any_of(all, strict);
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
      request.messages.back().role == Role::kAssistant &&
      (messages.back()["partial"].IsTrue() || root["continue_final_message"].IsTrue());
  request.tools = ParseTools(root["tools"]);
  ParseToolChoice(root["tool_choice"], request);
  request.parallel_tool_calls = !root["parallel_tool_calls"].IsFalse();
  ParseResponseFormat(root, request);
  return request;
}

}  // namespace sluice
