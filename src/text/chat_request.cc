#include "text/chat_request.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace sluice {
namespace {

using Type = Json::Type;

// A value in the body, with the path that errors call it by. Null counts as absent.
class Field {
 public:
  Field(const Json& value, std::string path) : value_(value), path_(std::move(path)) {}

  const Json& value() const { return value_; }
  bool given() const { return !value_.is_null(); }
  bool Is(Type type) const { return value_.type() == type; }

  // These throw if the value has another type, and take an absent one as empty.
  Field operator[](std::string_view key) const {
    return {Optional(Type::kObject)[key],
            fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
  }
  const std::string& String() const { return Optional(Type::kString).text(); }
  bool IsTrue() const { return Optional(Type::kBoolean).is_true(); }
  bool IsFalse() const { return given() && !IsTrue(); }
  std::vector<Field> Items() const {
    std::vector<Field> items;
    for (const Json& item : Optional(Type::kArray).items()) {
      items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
    }
    return items;
  }

  const Json& Required(Type type) const {
    if (!Is(type)) Reject(fmt::format("a JSON {}", JsonTypeName(type)));
    return value_;
  }

  [[noreturn]] void Reject(std::string_view expected) const {
    Fail(ErrorKind::kInput, "{} must be {}, but {}.", path_.empty() ? "The request" : path_,
         expected, Found());
  }

  const std::string& path() const { return path_; }

 private:
  const Json& Optional(Type type) const { return given() ? Required(type) : value_; }

  std::string Found() const {
    constexpr size_t kMaxQuotedBytes = 60;
    if (!given()) return "is missing";
    const bool quotable = Is(Type::kString) && value_.text().size() <= kMaxQuotedBytes;
    if (quotable) return "is " + QuoteJson(value_.text());
    if (Is(Type::kArray) && value_.items().empty()) return "is an empty array";
    return fmt::format("is a JSON {}", JsonTypeName(value_.type()));
  }

  const Json& value_;
  std::string path_;
};

// The first of two spellings that is not empty.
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

std::vector<std::string> ParseContent(const Field& field) {
  if (field.Is(Type::kString)) return {field.String()};
  if (field.given() && !field.Is(Type::kArray)) field.Reject("a string or an array of parts");
  std::vector<std::string> parts;
  for (const Field& part : field.Items()) {
    const Field type = part["type"];
    if (type.String() == "image_url" || type.String() == "image") {
      Fail(ErrorKind::kInput, "{} is an image, and images are not supported. Send text only.",
           part.path());
    }
    if (type.given() && type.String() != "text") type.Reject("\"text\"");
    parts.push_back(part["text"].Required(Type::kString).text());
  }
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
  // The encoder copies values from the text, and this is the form that it owes an object's values.
  call.arguments = arguments.Is(Type::kObject) ? PrintJson(arguments.value(), JsonStyle::kSpaced)
                                               : arguments.String();
  return call;
}

ChatMessage ParseMessage(const Field& field) {
  ChatMessage message{.role = ParseRole(field["role"]),
                      .content = ParseContent(field["content"]),
                      .name = field["name"].String()};
  if (message.role == Role::kSystem) {
    message.tools = ParseTools(field["tools"]);
  } else if (message.role == Role::kAssistant) {
    message.reasoning = EitherString(field["reasoning_content"], field["reasoning"]);
    for (const Field& call : field["tool_calls"].Items()) {
      message.tool_calls.push_back(ParseToolCall(call));
    }
  } else if (message.role == Role::kTool) {
    message.name = EitherString(field["tool"], field["name"]);
    message.tool_call_id = field["tool_call_id"].String();
  }
  return message;
}

// Moonshot, vLLM and OpenAI each spell this their own way, and win in that order.
Effort ParseThinking(const Field& body) {
  const Field thinking = body["thinking"];
  const Field options = body["chat_template_kwargs"];
  if (thinking["type"].String() == "disabled" || options["thinking"].IsFalse() ||
      options["enable_thinking"].IsFalse()) {
    return Effort::kNone;
  }
  for (const Field& field :
       {thinking["effort"], options["thinking_effort"], body["reasoning_effort"]}) {
    if (!field.given()) continue;
    if (const std::optional<Effort> effort = ParseEffort(field.String())) return *effort;
    field.Reject("none, minimal, low, medium, high, xhigh or max");
  }
  return Effort::kMax;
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

void ParseResponseFormat(const Field& field, ChatRequest& request) {
  const std::string type = field["type"].String();
  if (type == "json_object") {
    request.response_format = ResponseFormat::kJsonObject;
  } else if (type == "json_schema") {
    request.response_format = ResponseFormat::kJsonSchema;
    request.response_schema = field["json_schema"]["schema"].value();
  }
}

}  // namespace

std::optional<Effort> ParseEffort(std::string_view name) {
  if (name == "none") return Effort::kNone;
  if (name == "low" || name == "minimal") return Effort::kLow;
  if (name == "high" || name == "medium") return Effort::kHigh;
  if (name == "max" || name == "xhigh") return Effort::kMax;
  return std::nullopt;
}

std::string_view EffortName(Effort effort) {
  constexpr std::string_view kNames[] = {"none", "low", "high", "max"};
  return kNames[static_cast<int>(effort)];
}

bool ChatMessage::HasContent() const {
  return std::any_of(content.begin(), content.end(),
                     [](const auto& part) { return !part.empty(); });
}

bool ChatRequest::StartsInReasoning() const {
  if (effort == Effort::kNone) return false;
  return !prefill || !messages.back().HasContent();
}

ChatRequest ParseChatRequest(const Json& body) {
  const Field root(body, "");
  root.Required(Type::kObject);
  const std::vector<Field> messages = root["messages"].Items();
  if (messages.empty()) root["messages"].Reject("an array of at least one message");

  ChatRequest request;
  for (const Field& message : messages) request.messages.push_back(ParseMessage(message));
  request.effort = ParseThinking(root);
  request.prefill =
      request.messages.back().role == Role::kAssistant && messages.back()["partial"].IsTrue();
  request.tools = ParseTools(root["tools"]);
  ParseToolChoice(root["tool_choice"], request);
  ParseResponseFormat(root["response_format"], request);
  return request;
}

}  // namespace sluice
