#include "api/openai_request.h"

#include <charconv>

#include "api/chat_rules.h"
#include "base/error.h"

namespace sluice::api {
namespace {

constexpr size_t kUsualCompletionTokens = 16;

// Whether a value only spells out the default, as client libraries often do.
bool SaysNothing(const Field& field) {
  const Json& value = field.value();
  if (field.Is(Json::Type::kBoolean)) return field.IsFalse();
  if (field.Is(Json::Type::kNumber)) return field.path() == "min_tokens" && field.Number() == 0;
  return value.items().empty() && value.members().empty() && value.text().empty();
}

void RefuseUnsupported(const Field& body) {
  static constexpr std::pair<std::string_view, std::string_view> kRemedies[] = {
      {"functions", "Use tools"},
      {"audio", "The model writes only text"},
      {"web_search_options", "Offer a tool that searches"},
      {"suffix", "The model only continues a text"},
      {"min_tokens", "Use ignore_eos"},
      {"use_beam_search", "Use n"},
      {"prompt_logprobs", "Use echo with logprobs"},
      {"truncate_prompt_tokens", "Shorten the prompt"},
      {"allowed_token_ids", "Use logit_bias"},
      {"bad_words", "Use logit_bias"},
      {"structured_outputs", "Use response_format"},
      {"guided_json", "Use response_format"},
      {"guided_choice", "Use response_format"},
      {"guided_regex", "Use response_format"},
      {"guided_grammar", "Use response_format"}};
  for (const auto& [name, remedy] : kRemedies) {
    if (!SaysNothing(body[name])) Fail(ErrorKind::kInput, "{} is not supported. {}.", name, remedy);
  }
  for (const Field& modality : body["modalities"].Items()) {
    if (modality.String() != "text") modality.Reject(R"("text")");
  }
}

TokenId ReadId(const Field& field, const Lexicon& lexicon) {
  return static_cast<TokenId>(field.Integer(0, static_cast<int64_t>(lexicon.vocabulary()) - 1));
}

std::vector<TokenId> ReadIds(const Field& field, const Lexicon& lexicon) {
  std::vector<TokenId> ids;
  for (const Json& item : field.Required(Json::Type::kArray).items()) {
    ids.push_back(ReadId({item, fmt::format("{}[{}]", field.path(), ids.size())}, lexicon));
  }
  return ids;
}

// Any 64 bits, with a sign or without.
uint64_t ReadSeed(const Field& field) {
  const std::string& text = field.Required(Json::Type::kNumber).text();
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  const bool plain = error == std::errc() && end == text.data() + text.size();
  return plain ? seed : static_cast<uint64_t>(field.Integer(INT64_MIN, INT64_MAX));
}

void ReadBias(const Field& field, const Lexicon& lexicon, Sampling& sampling) {
  sampling.logit_bias.clear();
  for (const auto& [key, value] : field.Required(Json::Type::kObject).members()) {
    const bool digits = !key.empty() && key.find_first_not_of("0123456789") == std::string::npos;
    const Json id = digits ? Json::Number(key) : Json::String(key);
    sampling.logit_bias[ReadId({id, "each key of logit_bias"}, lexicon)] =
        Field(value, "logit_bias." + key).Number();
  }
}

void ReadSampling(const Field& body, const Lexicon& lexicon, Sampling& sampling) {
  for (const auto& [name, value] : {std::pair("temperature", &sampling.temperature),
                                    {"top_p", &sampling.top_p},
                                    {"min_p", &sampling.min_p},
                                    {"presence_penalty", &sampling.presence_penalty},
                                    {"frequency_penalty", &sampling.frequency_penalty},
                                    {"repetition_penalty", &sampling.repetition_penalty}}) {
    if (body[name].given()) *value = body[name].Number();
  }
  if (body["top_k"].given())
    sampling.top_k = std::max<int64_t>(body["top_k"].Integer(-1, INT64_MAX), 0);
  if (body["seed"].given()) sampling.seed = ReadSeed(body["seed"]);
  if (body["logit_bias"].given()) ReadBias(body["logit_bias"], lexicon, sampling);
}

void ReadEnding(const Field& body, Endpoint endpoint, const Lexicon& lexicon, Settings& settings) {
  for (const Field& field : {body["max_tokens"], body["max_completion_tokens"]}) {
    if (field.given())
      settings.max_tokens = field.Integer(endpoint == Endpoint::kChat ? 1 : 0, INT64_MAX);
  }
  if (const Field stop = body["stop"]; stop.Is(Json::Type::kString)) {
    settings.stop_strings = {stop.String()};
  } else if (stop.given()) {
    settings.stop_strings.clear();
    for (const Field& each : stop.Items()) settings.stop_strings.push_back(each.String());
  }
  if (body["stop_token_ids"].given())
    settings.stop_tokens = ReadIds(body["stop_token_ids"], lexicon);
  if (body["ignore_eos"].given()) settings.ignore_eos = body["ignore_eos"].IsTrue();
}

size_t ReadAlternatives(const Field& field) {
  return field.given() ? field.Integer(0, kMostAlternatives) : 0;
}

void ReadChat(const Field& body, const Lexicon& lexicon, const Defaults& defaults, Query& query) {
  ChatRequest chat = ParseChatRequest(body.value(), defaults.effort);
  CheckChatBody(body);
  if (!chat.thinking_budget && !chat.prefill) chat.thinking_budget = defaults.thinking_budget;
  query.openings = {OpenChat(lexicon, chat)};
  const size_t alternatives = ReadAlternatives(body["top_logprobs"]);
  if (body["logprobs"].IsTrue() || alternatives > 0) query.settings.alternatives = alternatives;
}

// A text or its ids, or a list of either.
std::vector<Field> PromptsIn(const Field& prompt) {
  const std::vector<Json>& items = prompt.value().items();
  if (items.empty() && !prompt.Is(Json::Type::kString))
    prompt.Reject("a string, token ids, or an array of either");
  return items.empty() || items.front().type() == Json::Type::kNumber ? std::vector{prompt}
                                                                      : prompt.Items();
}

void ReadCompletions(const Field& body, const Lexicon& lexicon, Query& query) {
  const Field format = body["response_format"];
  CheckResponseFormat(format);
  const auto [kind, schema] = ParseResponseFormat(format);
  const std::vector<Field> prompts = PromptsIn(body["prompt"]);
  if (prompts.size() * query.replies_each > kMostReplies) {
    Fail(ErrorKind::kInput, "{} prompts times n = {} is past the limit of {} choices.",
         prompts.size(), query.replies_each, kMostReplies);
  }
  for (const Field& prompt : prompts) {
    std::vector<TokenId> ids =
        prompt.Is(Json::Type::kString)
            ? lexicon.tokenizer().Encode(prompt.String(), Tokenizer::Mode::kSpecial)
            : ReadIds(prompt, lexicon);
    query.openings.push_back(OpenText(lexicon, std::move(ids), kind, schema));
  }
  Settings& settings = query.settings;
  settings.max_tokens = settings.max_tokens.value_or(kUsualCompletionTokens);
  settings.score_prompt = body["echo"].IsTrue();
  if (const Field scores = body["logprobs"]; !scores.Is(Json::Type::kBoolean)) {
    if (scores.given()) settings.alternatives = ReadAlternatives(scores);
  } else if (scores.IsTrue()) {
    settings.alternatives = 0;
  }
}

}  // namespace

std::optional<Endpoint> EndpointAt(std::string_view path) {
  if (path == "/v1/chat/completions") return Endpoint::kChat;
  if (path == "/v1/completions") return Endpoint::kCompletions;
  return std::nullopt;
}

OpenAiRequest ReadOpenAiRequest(Endpoint endpoint, const Json& json, const Lexicon& lexicon,
                                const Defaults& defaults) {
  const Field body(json, "");
  body.Required(Json::Type::kObject);
  RefuseUnsupported(body);
  Query query = {.settings = defaults.settings};
  ReadSampling(body, lexicon, query.settings.sampling);
  ReadEnding(body, endpoint, lexicon, query.settings);
  CheckSettings(query.settings);
  if (body["n"].given()) query.replies_each = body["n"].Integer(1, kMostReplies);
  if (const Field best_of = body["best_of"];
      best_of.given() && best_of.Number() != static_cast<double>(query.replies_each)) {
    best_of.Reject("the same as n");
  }
  endpoint == Endpoint::kChat ? ReadChat(body, lexicon, defaults, query)
                              : ReadCompletions(body, lexicon, query);
  return {{endpoint, body["model"].String(), query.settings.score_prompt,
           body["return_token_ids"].IsTrue()},
          std::move(query)};
}

}  // namespace sluice::api
