#include "serve/protocols/fields.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace sluice::api {
namespace {

// Whether the field is absent, or has a value that asks for nothing.
bool SaysNothing(const Field& field) {
  const Json& value = field.value();
  if (field.Is(Json::Type::kBoolean)) return field.IsFalse();
  if (field.Is(Json::Type::kNumber)) return field.path() == "min_tokens" && field.Number() == 0;
  return value.items().empty() && value.members().empty() && value.text().empty();
}

TokenId ReadId(const Field& field, const TextProcessor& processor) {
  return static_cast<TokenId>(field.Integer(0, static_cast<int64_t>(processor.vocabulary()) - 1));
}

// A seed may be any 64-bit integer, signed or unsigned.
uint64_t ReadSeed(const Field& field) {
  const std::string& text = field.Required(Json::Type::kNumber).text();
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  const bool plain = error == std::errc() && end == text.data() + text.size();
  return plain ? seed : static_cast<uint64_t>(field.Integer(INT64_MIN, INT64_MAX));
}

void ReadBias(const Field& field, const TextProcessor& processor, Sampling& sampling) {
  sampling.logit_bias.clear();
  for (const auto& [key, value] : field.Required(Json::Type::kObject).members()) {
    const bool digits = !key.empty() && key.find_first_not_of("0123456789") == std::string::npos;
    const Json id = digits ? Json::Number(key) : Json::String(key);
    sampling.logit_bias[ReadId({id, "each key of logit_bias"}, processor)] =
        Field(value, "logit_bias." + key).Number();
  }
}

}  // namespace

void RefuseFields(const Field& body,
                  std::initializer_list<std::pair<std::string_view, std::string_view>> remedies) {
  body.Required(Json::Type::kObject);
  for (const auto& [name, remedy] : remedies) {
    if (!SaysNothing(body[name])) Fail(ErrorKind::kInput, "{} is not supported. {}.", name, remedy);
  }
}

std::vector<TokenId> ReadIds(const Field& field, const TextProcessor& processor) {
  std::vector<TokenId> ids;
  for (const Json& item : field.Required(Json::Type::kArray).items()) {
    ids.push_back(ReadId({item, fmt::format("{}[{}]", field.path(), ids.size())}, processor));
  }
  return ids;
}

void ReadSampling(const Field& body, const TextProcessor& processor, Sampling& sampling) {
  for (const auto& [name, value] : {std::pair("temperature", &sampling.temperature),
                                    {"top_p", &sampling.top_p},
                                    {"min_p", &sampling.min_p},
                                    {"presence_penalty", &sampling.presence_penalty},
                                    {"frequency_penalty", &sampling.frequency_penalty},
                                    {"repetition_penalty", &sampling.repetition_penalty}}) {
    if (body[name].given()) *value = body[name].Number();
  }
  if (sampling.top_p == 0) std::tie(sampling.top_p, sampling.temperature) = std::pair(1, 0);
  if (body["top_k"].given())
    sampling.top_k = std::max<int64_t>(body["top_k"].Integer(-1, INT64_MAX), 0);
  if (body["seed"].given()) sampling.seed = ReadSeed(body["seed"]);
  if (body["logit_bias"].given()) ReadBias(body["logit_bias"], processor, sampling);
}

void ReadStopStrings(const Field& field, Settings& settings) {
  if (field.Is(Json::Type::kString)) {
    settings.stop_strings = {field.String()};
  } else if (field.given()) {
    settings.stop_strings.clear();
    for (const Field& each : field.Items()) settings.stop_strings.push_back(each.String());
  }
}

Effort ReadEffort(const Field& field, Effort fallback) {
  return field.given() ? ParseEffort(field) : fallback;
}

CacheScope ReadCacheSalt(const Field& body) {
  const Field salt = body["cache_salt"];
  if (!salt.given()) return {};
  // An empty salt is most likely an unset variable, whose users would all share their prefixes.
  if (salt.String().empty()) salt.Reject("a string that is not empty");
  return CacheScope().Within(salt.String());
}

void RequireContent(const Field& content) {
  if (!content.Is(Json::Type::kString) && content.value().items().empty())
    content.Reject("a string, or an array of at least one part");
}

std::string ReadTextPart(const Field& part, std::initializer_list<std::string_view> types) {
  const Field type = part["type"];
  if (std::ranges::count(types, type.String()) == 0)
    type.Reject(fmt::format(R"("{}", or in a user's or a tool's turn an image)", *types.begin()));
  return part["text"].Required(Json::Type::kString).text();
}

std::vector<std::string> ReadTexts(const Field& field,
                                   std::initializer_list<std::string_view> types) {
  if (field.Is(Json::Type::kString)) return {field.String()};
  std::vector<std::string> texts;
  for (const Field& part : field.Items()) texts.push_back(ReadTextPart(part, types));
  return texts;
}

void CheckFunction(const Field& name, const Field& parameters, std::set<std::string>& names) {
  constexpr size_t kMaxNameBytes = 256;
  if (name.String().empty() || name.String().size() > kMaxNameBytes) {
    name.Reject(fmt::format("a name of 1 to {} bytes", kMaxNameBytes));
  }
  if (!names.insert(name.String()).second) name.Reject("a name that no other tool has");
  if (parameters.given()) parameters.Required(Json::Type::kObject);
}

Json ReadFlatTool(const Field& tool, std::string_view parameters_key,
                  std::set<std::string>& names) {
  const Field parameters = tool[parameters_key], description = tool["description"];
  CheckFunction(tool["name"], parameters, names);
  std::vector<Json::Member> function = {{"name", tool["name"].value()}};
  if (description.given()) function.push_back({"description", Json::String(description.String())});
  if (parameters.given()) function.push_back({"parameters", parameters.value()});
  if (tool["strict"].IsTrue()) function.push_back({"strict", Json::Boolean(true)});
  return Json::Object(
      {{"type", Json::String("function")}, {"function", Json::Object(std::move(function))}});
}

ChatMessage& TurnOf(Role role, ChatRequest& chat) {
  if (chat.messages.empty() || chat.messages.back().role != role) chat.messages.push_back({role});
  return chat.messages.back();
}

Opening OpenWithDefaults(const TextProcessor& processor, ChatRequest chat, const Defaults& defaults,
                         const ReserveMemory& reserve) {
  if (!chat.thinking_budget && !chat.prefill) chat.thinking_budget = defaults.thinking_budget;
  return OpenChat(processor, std::move(chat), {}, reserve);
}

}  // namespace sluice::api
