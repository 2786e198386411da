#include <nlohmann/json.hpp>

#include "image/data_url.h"
#include "serve/protocols/anthropic.h"
#include "serve/protocols/fields.h"

namespace sluice::api {
namespace {

void ReadSystem(const Field& field, ChatRequest& chat) {
  std::vector<std::string> texts = ReadTexts(field, {"text"});
  // Claude Code sends a billing note as a system block. It differs in every request, so it is
  // dropped, or the prefix cache would never hit.
  std::erase_if(texts, [](const std::string& text) {
    return text.empty() ||
           (text.starts_with("x-anthropic-billing-header:") && text.find('\n') == text.npos);
  });
  if (!texts.empty())
    chat.messages.push_back({.role = Role::kSystem, .content = {texts.begin(), texts.end()}});
}

ImagePtr ImageOfSource(const Field& source) {
  if (source["type"].String() == "url" && source["url"].String().starts_with("data:"))
    return ParseImageUrl(source);
  if (source["type"].String() != "base64")
    source["type"].Reject(R"("base64", with the image in data, since Sluice fetches no URL)");
  return ImageFromBase64(source["data"].path(),
                         source["data"].Required(Json::Type::kString).text());
}

ContentPart PartOfBlock(const Field& block) {
  if (block["type"].String() == "image") return ImageOfSource(block["source"]);
  const bool plain_document =
      block["type"].String() == "document" && block["source"]["type"].String() == "text";
  return plain_document ? block["source"]["data"].Required(Json::Type::kString).text()
                        : ReadTextPart(block, {"text"});
}

void ReadUserBlock(const Field& block, ChatRequest& chat) {
  if (block["type"].String() != "tool_result")
    return TurnOf(Role::kUser, chat).content.push_back(PartOfBlock(block));
  ChatMessage result = {.role = Role::kTool,
                        .tool_call_id = block["tool_use_id"].Required(Json::Type::kString).text()};
  // The chat format has no field for a failed tool, so the text says it.
  if (block["is_error"].IsTrue()) result.content.emplace_back("Error: ");
  if (const Field content = block["content"]; content.Is(Json::Type::kString)) {
    result.content.emplace_back(content.String());
  } else {
    for (const Field& part : content.Items()) result.content.push_back(PartOfBlock(part));
  }
  chat.messages.push_back(std::move(result));
}

void ReadAssistantBlock(const Field& block, ChatRequest& chat) {
  ChatMessage& turn = TurnOf(Role::kAssistant, chat);
  const std::string type = block["type"].String();
  if (type == "thinking") {
    turn.reasoning += block["thinking"].String();
  } else if (type == "tool_use") {
    turn.tool_calls.push_back(
        {block["id"].String(), block["name"].Required(Json::Type::kString).text(),
         PrintJson(block["input"].Required(Json::Type::kObject), JsonStyle::kSpaced)});
  } else if (type != "redacted_thinking") {
    turn.content.emplace_back(ReadTextPart(block, {"text"}));
  }
}

void ReadTurn(const Field& message, ChatRequest& chat) {
  const Field content = message["content"];
  const std::string role = message["role"].String();
  if (role != "user" && role != "assistant" && role != "system")
    message["role"].Reject("user, assistant or system");
  if (!content.given()) content.Reject("a string or an array of blocks");
  if (role == "user") RequireContent(content);
  if (role == "system") return ReadSystem(content, chat);
  if (content.value().items().empty()) {
    TurnOf(role == "user" ? Role::kUser : Role::kAssistant, chat)
        .content.emplace_back(content.Is(Json::Type::kArray) ? "" : content.String());
    return;
  }
  for (const Field& block : content.Items())
    role == "user" ? ReadUserBlock(block, chat) : ReadAssistantBlock(block, chat);
}

void ReadAnthropicTools(const Field& body, ChatRequest& chat) {
  std::set<std::string> names;
  for (const Field& tool : body["tools"].Items()) {
    if (tool["type"].given() && tool["type"].String() != "custom")
      tool["type"].Reject(R"("custom", since Anthropic's own tools are not supported)");
    chat.tools.push_back(ReadFlatTool(tool, "input_schema", names));
  }
  const Field choice = body["tool_choice"];
  const std::string type = choice["type"].String();
  if (type == "tool") {
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = choice["name"].Required(Json::Type::kString).text();
  } else if (type == "any" || type == "none") {
    chat.tool_choice = type == "any" ? ToolChoice::kRequired : ToolChoice::kNone;
  } else if (choice.given() && type != "auto") {
    choice["type"].Reject("auto, any, tool or none");
  }
  chat.parallel_tool_calls = !choice["disable_parallel_tool_use"].IsTrue();
}

// The model reasons only if the request asks for it, since clients take the first block for the
// text.
void ReadThinking(const Field& body, Effort fallback, ChatRequest& chat) {
  const Field thinking = body["thinking"], effort = body["output_config"]["effort"];
  const std::string type = thinking["type"].String();
  if (thinking.given() && type != "enabled" && type != "adaptive" && type != "disabled")
    thinking["type"].Reject("enabled, adaptive or disabled");
  chat.effort = ReadEffort(effort, fallback == Effort::kNone ? Effort::kDefault : fallback);
  if (type == "disabled" || (!thinking.given() && !effort.given())) chat.effort = Effort::kNone;
  if (const Field budget = thinking["budget_tokens"]; budget.given())
    chat.thinking_budget = budget.Integer(0, INT64_MAX);
}

Opening OpenMessages(const Field& body, const ServedModel& served, const ReserveMemory& reserve) {
  RefuseFields(body, {{"container", "Run the tools in the client"},
                      {"mcp_servers", "Connect the client to them"}});
  ChatRequest chat;
  ReadSystem(body["system"], chat);
  const std::vector<Field> messages = body["messages"].Items();
  if (messages.empty()) body["messages"].Reject("an array of at least one message");
  for (const Field& message : messages) ReadTurn(message, chat);
  chat.prefill = !chat.messages.empty() && chat.messages.back().role == Role::kAssistant &&
                 chat.messages.back().tool_calls.empty();
  ReadAnthropicTools(body, chat);
  ReadThinking(body, served.defaults.effort, chat);
  for (const Field& format : {body["output_format"], body["output_config"]["format"]}) {
    if (!format.given()) continue;
    if (format["type"].String() != "json_schema") format["type"].Reject(R"("json_schema")");
    chat.response_format = ResponseFormat::kJsonSchema;
    chat.response_schema = format["schema"].Required(Json::Type::kObject);
    chat.response_schema_path = format["schema"].path();
  }
  return OpenWithDefaults(served.processor, std::move(chat), served.defaults, reserve);
}

}  // namespace

Call ReadMessagesCall(const Json& json, const ServedModel& served, const std::string& key,
                      const ReserveMemory& reserve) {
  const Field body(json, "");
  Query query = {{OpenMessages(body, served, reserve)}, SeededBy(key, served.defaults).settings};
  query.scope = ReadCacheSalt(body);
  Settings& settings = query.settings;
  ReadSampling(body, served.processor, settings.sampling);
  ReadStopStrings(body["stop_sequences"], settings);
  settings.max_tokens = body["max_tokens"].Integer(0, INT64_MAX);
  std::unique_ptr<Responder> responder = MakeMessageResponder(
      key, body["model"].given() ? body["model"].String() : served.model, *settings.max_tokens);
  return {.query = std::move(query),
          .responder = std::move(responder),
          .streams = body["stream"].IsTrue(),
          .responder_bytes = kRepeatedTextCopies * body["model"].String().size()};
}

Values CountMessageTokens(const Json& json, const ServedModel& served,
                          const ReserveMemory& reserve) {
  return {{"input_tokens", OpenMessages({json, ""}, served, reserve).ids.size()}};
}

}  // namespace sluice::api
