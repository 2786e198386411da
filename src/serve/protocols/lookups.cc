#include "serve/protocols/lookups.h"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "serve/protocols/fields.h"
#include "serve/protocols/openai_request.h"

namespace sluice::api {

Values ModelJson(const ServedModel& served, Vendor vendor) {
  if (vendor == Vendor::kAnthropic) {
    return {{"id", served.model},
            {"type", "model"},
            {"display_name", served.model},
            {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(served.since))},
            {"lifecycle", "active"},
            {"max_input_tokens", served.context},
            {"max_tokens", served.context}};
  }
  // OpenAI's model object has no context length. Clients look for vLLM's field, or for Moonshot's.
  return {{"id", served.model},
          {"object", "model"},
          {"created", served.since},
          {"owned_by", "sluice"},
          {"max_model_len", served.context},
          {"context_length", served.context}};
}

Values ModelsJson(const ServedModel& served, Vendor vendor) {
  const Values data = Values::array({ModelJson(served, vendor)});
  if (vendor == Vendor::kOpenAi) return {{"object", "list"}, {"data", data}};
  return {
      {"data", data}, {"has_more", false}, {"first_id", served.model}, {"last_id", served.model}};
}

Values Tokenize(const Json& json, const ServedModel& served, const ReserveMemory& reserve) {
  const Field body(json, "");
  const Tokenizer& tokenizer = served.processor.tokenizer();
  std::vector<TokenId> ids;
  if (body["messages"].given()) {
    Conversation conversation(Vendor::kOpenAi);
    ReadChatBody(body, served.defaults.effort, conversation);
    conversation.FitTo(served.processor, reserve);
    ids = TokenizePrompt(served.processor, conversation.chat).ids;
  } else {
    // llama.cpp calls this field "content", and vLLM "prompt".
    const Field text = body[body["content"].given() ? "content" : "prompt"];
    ids = tokenizer.Encode(text.Required(Json::Type::kString).text(), Tokenizer::Mode::kSpecial);
  }
  // A response takes 16 bytes for each id, so a text far beyond any context gets only its count.
  const bool listed = ids.size() <= kMaxBodyValues;
  return {{"count", ids.size()},
          {"max_model_len", served.context},
          {"tokens", listed ? Values(ids) : Values()}};
}

Values Detokenize(const Json& json, const ServedModel& served, const ReserveMemory&) {
  const std::vector<TokenId> ids = ReadIds(Field(json, "")["tokens"], served.processor);
  return {{"prompt", served.processor.tokenizer().Decode(ids)}};
}

Values TokenizerInfo(const ServedModel& served) {
  const std::span<const TokenId> ends = served.processor.end_tokens();
  return {{"eos_token",
           ends.empty() ? Values() : Values(served.processor.tokenizer().Decode(ends.first(1)))},
          {"model_max_length", served.context}};
}

}  // namespace sluice::api
