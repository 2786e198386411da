#include <nlohmann/json.hpp>

#include "serve/protocols/fields.h"
#include "serve/protocols/responses.h"

namespace sluice::api {
namespace {

void RefuseWhatResponsesLack(const Field& body) {
  constexpr std::string_view kStateless = "Nothing is stored: send the whole history as input";
  RefuseFields(body, {{"previous_response_id", kStateless},
                      {"conversation", kStateless},
                      {"prompt", "Use instructions"},
                      {"background", "Use stream"},
                      {"context_management", "Shorten the history in the client"},
                      {"moderation", "Moderate in the client"}});
  if (const Field truncation = body["truncation"];
      truncation.given() && truncation.String() != "disabled") {
    truncation.Reject(R"("disabled", since a prompt is never cut)");
  }
  constexpr std::string_view kScores = "log probabilities are in /v1/chat/completions";
  if (const Field scores = body["top_logprobs"]; scores.given() && scores.Number() != 0)
    scores.Reject(fmt::format("0, since {}", kScores));
  for (const Field& wanted : body["include"].Items()) {
    if (wanted.String() == "message.output_text.logprobs")
      wanted.Reject(fmt::format("something else, since {}", kScores));
  }
}

std::vector<ContentPart> ReadParts(const Field& field) {
  if (field.Is(Json::Type::kString)) return {field.String()};
  std::vector<ContentPart> parts;
  for (const Field& part : field.Items()) {
    if (part["type"].String() != "input_image") {
      parts.emplace_back(ReadTextPart(part, {"input_text", "output_text", "text"}));
    } else if (part["file_id"].given()) {
      part["file_id"].Reject("absent, since nothing is stored; put a data URL in image_url");
    } else {
      parts.emplace_back(ParseImageUrl(part["image_url"]));
    }
  }
  return parts;
}

void ReadMessageItem(const Field& item, ChatRequest& chat) {
  const std::string role = item["role"].String();
  if (role == "user") RequireContent(item["content"]);
  std::vector<ContentPart> parts = ReadParts(item["content"]);
  if (role == "assistant") {
    std::ranges::move(parts, std::back_inserter(TurnOf(Role::kAssistant, chat).content));
  } else if (role == "user" || role == "system" || role == "developer") {
    chat.messages.push_back({role == "user" ? Role::kUser : Role::kSystem, std::move(parts)});
  } else {
    item["role"].Reject("user, assistant, system or developer");
  }
}

void ReadItem(const Field& item, ChatRequest& chat) {
  const std::string type = item["type"].String();
  if (type.empty() || type == "message") {
    ReadMessageItem(item, chat);
  } else if (type == "reasoning") {
    std::vector<std::string> texts = ReadTexts(item["content"], {"reasoning_text", "text"});
    if (texts.empty()) texts = ReadTexts(item["summary"], {"summary_text"});
    for (const std::string& text : texts) TurnOf(Role::kAssistant, chat).reasoning += text;
  } else if (type == "function_call") {
    TurnOf(Role::kAssistant, chat)
        .tool_calls.push_back({item["call_id"].String(),
                               item["name"].Required(Json::Type::kString).text(),
                               item["arguments"].String()});
  } else if (type == "function_call_output") {
    if (!item["output"].given()) item["output"].Reject("a string or an array of parts");
    chat.messages.push_back({.role = Role::kTool,
                             .content = ReadParts(item["output"]),
                             .name = item["name"].String(),
                             .tool_call_id = item["call_id"].String()});
  } else {
    item["type"].Reject("message, reasoning, function_call or function_call_output");
  }
}

void ReadInput(const Field& body, ChatRequest& chat) {
  if (const std::string instructions = body["instructions"].String(); !instructions.empty())
    chat.messages.push_back({Role::kSystem, {instructions}});
  const Field input = body["input"];
  if (input.Is(Json::Type::kString)) {
    chat.messages.push_back({Role::kUser, {input.String()}});
    return;
  }
  if (input.value().items().empty()) input.Reject("a string, or an array of at least one item");
  for (const Field& item : input.Items()) ReadItem(item, chat);
}

void ReadResponsesTools(const Field& body, ChatRequest& chat) {
  constexpr std::string_view kOnlyFunctions = R"("function", since no other kind is supported)";
  std::set<std::string> names;
  for (const Field& tool : body["tools"].Items()) {
    if (tool["type"].String() != "function") tool["type"].Reject(kOnlyFunctions);
    chat.tools.push_back(ReadFlatTool(tool, "parameters", names));
  }
  const Field choice = body["tool_choice"];
  if (choice.Is(Json::Type::kObject)) {
    if (choice["type"].String() != "function") choice["type"].Reject(kOnlyFunctions);
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = choice["name"].Required(Json::Type::kString).text();
  } else if (choice.String() == "required" || choice.String() == "none") {
    chat.tool_choice = choice.String() == "none" ? ToolChoice::kNone : ToolChoice::kRequired;
  } else if (choice.given() && choice.String() != "auto") {
    choice.Reject("auto, none, required or a function");
  }
  chat.parallel_tool_calls = !body["parallel_tool_calls"].IsFalse();
}

void ReadTextFormat(const Field& format, ChatRequest& chat) {
  const std::string type = format["type"].String();
  if (type == "json_schema") {
    chat.response_format = ResponseFormat::kJsonSchema;
    chat.response_schema = format["schema"].Required(Json::Type::kObject);
    chat.response_schema_path = format["schema"].path();
  } else if (type == "json_object") {
    chat.response_format = ResponseFormat::kJsonObject;
  } else if (format.given() && type != "text") {
    format["type"].Reject("text, json_object or json_schema");
  }
}

// Returns the members that a response repeats from its request.
Values Echo(const Field& body, const ServedModel& served, const Sampling& sampling) {
  Values echo = {{"model", served.model},
                 {"instructions", nullptr},
                 {"max_output_tokens", nullptr},
                 {"metadata", Values::object()},
                 {"parallel_tool_calls", true},
                 {"reasoning", nullptr},
                 {"text", {{"format", {{"type", "text"}}}}},
                 {"tool_choice", "auto"},
                 {"tools", Values::array()}};
  for (const auto& each : echo.items()) {
    Values given = Values::parse(PrintJson(body[each.key()].value(), JsonStyle::kSpaced), nullptr,
                                 /*allow_exceptions=*/false);
    if (!given.is_null() && !given.is_discarded()) each.value() = std::move(given);
  }
  echo.update({{"temperature", sampling.temperature},
               {"top_p", sampling.top_p},
               {"previous_response_id", nullptr},
               {"store", false},
               {"truncation", "disabled"}});
  return echo;
}

}  // namespace

Call ReadResponsesCall(const Json& json, const ServedModel& served, const std::string& key,
                       const ReserveMemory& reserve) {
  const Field body(json, "");
  RefuseWhatResponsesLack(body);
  ChatRequest chat = {.effort = ReadEffort(body["reasoning"]["effort"], served.defaults.effort)};
  ReadInput(body, chat);
  ReadResponsesTools(body, chat);
  ReadTextFormat(body["text"]["format"], chat);
  Query query = {{OpenWithDefaults(served.processor, std::move(chat), served.defaults, reserve)},
                 SeededBy(key, served.defaults).settings};
  query.scope = ReadCacheSalt(body);
  ReadSampling(body, served.processor, query.settings.sampling);
  if (const Field limit = body["max_output_tokens"]; limit.given())
    query.settings.max_tokens = limit.Integer(1, INT64_MAX);
  Values echo = Echo(body, served, query.settings.sampling);
  const size_t echo_bytes = kRepeatedTextCopies * Dump(echo).size();
  return {.query = std::move(query),
          .responder = MakeItemResponder(key, std::move(echo)),
          .streams = body["stream"].IsTrue(),
          .responder_bytes = echo_bytes};
}

}  // namespace sluice::api
