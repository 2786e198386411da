#include "serve/protocols/fields.h"

#include <algorithm>
#include <charconv>

#include "base/refusal.h"

namespace sluice::api {
namespace {

// Whether the field is absent, or has a value that asks for nothing.
bool SaysNothing(const Field& field) {
  const Json& value = field.value();
  if (field.Is(Json::Type::kBoolean)) return field.IsFalse();
  if (field.Is(Json::Type::kNumber)) return field.path() == "min_tokens" && field.Number() <= 0;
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
    const TokenId token = ReadId({id, "each key of logit_bias"}, processor);
    sampling.logit_bias[token] = Field(value, "each value of logit_bias").Number();
  }
}

}  // namespace

void RefuseFields(const Field& body,
                  std::initializer_list<std::pair<std::string_view, std::string_view>> remedies) {
  body.Required(Json::Type::kObject);
  for (const auto& [name, remedy] : remedies) {
    if (!SaysNothing(body[name])) RefuseInput("{} is not supported. {}.", name, remedy);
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
  if (!SaysNothing(body["logit_bias"])) ReadBias(body["logit_bias"], processor, sampling);
}

void ReadStopStrings(const Field& field, Settings& settings) {
  if (field.Is(Json::Type::kString)) {
    settings.stop_strings = {field.String()};
  } else if (field.given()) {
    settings.stop_strings.clear();
    for (const Field& each : field.Items()) settings.stop_strings.push_back(each.String());
  }
}

void ReadMaxTokens(const Field& field, bool zero_is_none, Settings& settings) {
  if (!field.given()) return;
  const size_t limit = ParseTokenLimit(field);
  settings.max_tokens = limit == 0 && zero_is_none ? kNoTokenLimit : limit;
}

CacheScope ReadCacheSalt(const Field& body) {
  const Field salt = body["cache_salt"];
  if (!salt.given()) return {};
  // An empty salt is most likely an unset variable, whose users would all share their prefixes.
  if (salt.String().empty()) salt.Reject("a string that is not empty");
  return CacheScope().Within(salt.String());
}

void ReadFlatSchema(const Field& format, ChatRequest& chat) {
  chat.response_format = ResponseFormat::kJsonSchema;
  chat.response_schema = format["schema"].Required(Json::Type::kObject);
  chat.response_schema_strict = format["strict"].IsTrue();
  chat.response_schema_path = format["schema"].path();
}

void RequireContent(const Field& content) {
  if (!content.Is(Json::Type::kString) && content.value().items().empty())
    content.Reject("a string, or an array of at least one part");
}

}  // namespace sluice::api
