#include "api/dialects/lookups.h"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "api/dialects/chat_rules.h"
#include "api/dialects/fields.h"

namespace sluice::api {

Values ModelJson(const Offer& offer, Vendor vendor) {
  if (vendor == Vendor::kAnthropic) {
    return {{"id", offer.model},
            {"type", "model"},
            {"display_name", offer.model},
            {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(offer.since))},
            {"lifecycle", "active"},
            {"max_input_tokens", offer.context},
            {"max_tokens", offer.context}};
  }
  // OpenAI's own has no length. Clients look for vLLM's name, or for Moonshot's.
  return {{"id", offer.model},
          {"object", "model"},
          {"created", offer.since},
          {"owned_by", "sluice"},
          {"max_model_len", offer.context},
          {"context_length", offer.context}};
}

Values ModelsJson(const Offer& offer, Vendor vendor) {
  const Values data = Values::array({ModelJson(offer, vendor)});
  if (vendor == Vendor::kOpenAi) return {{"object", "list"}, {"data", data}};
  return {{"data", data}, {"has_more", false}, {"first_id", offer.model}, {"last_id", offer.model}};
}

Values Tokenize(const Json& json, const Offer& offer) {
  const Field body(json, "");
  const Tokenizer& tokenizer = offer.lexicon.tokenizer();
  std::vector<TokenId> ids;
  if (body["messages"].given()) {
    const ChatRequest chat = ParseChatRequest(json, offer.defaults.effort);
    CheckChatBody(body);
    ids = PassageOf(offer.lexicon, chat).ids;
  } else {
    const Field text = body[body["content"].given() ? "content" : "prompt"];  // As llama.cpp too.
    ids = tokenizer.Encode(text.Required(Json::Type::kString).text(), Tokenizer::Mode::kSpecial);
  }
  // A response holds 16 bytes for each, so one far beyond any context gets only the count.
  const bool listed = ids.size() <= kMostBodyValues;
  return {{"count", ids.size()},
          {"max_model_len", offer.context},
          {"tokens", listed ? Values(ids) : Values()}};
}

Values Detokenize(const Json& json, const Offer& offer) {
  const std::vector<TokenId> ids = ReadIds(Field(json, "")["tokens"], offer.lexicon);
  return {{"prompt", offer.lexicon.tokenizer().Decode(ids)}};
}

Values TokenizerInfo(const Offer& offer) {
  const std::span<const TokenId> ends = offer.lexicon.end_tokens();
  return {{"eos_token",
           ends.empty() ? Values() : Values(offer.lexicon.tokenizer().Decode(ends.first(1)))},
          {"model_max_length", offer.context}};
}

}  // namespace sluice::api
