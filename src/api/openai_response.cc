#include "api/openai_response.h"

#include <algorithm>
#include <ctime>

#include <nlohmann/json.hpp>

namespace sluice::api {
namespace {

using Values = nlohmann::ordered_json;

std::string_view BytesOf(TokenId id, const Lexicon& lexicon) {
  return lexicon.has_tokenizer() ? lexicon.tokenizer().Bytes(id) : "";
}

// No two tokens have the same, since they serve as keys.
std::string TokenName(TokenId id, const Lexicon& lexicon) {
  const std::string_view bytes = BytesOf(id, lexicon);
  if (bytes.empty()) return fmt::format("token_id:{}", id);
  if (IsValidUtf8(bytes)) return std::string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

Values OddsJson(const Odds& odds, const Lexicon& lexicon) {
  const std::string_view bytes = BytesOf(odds.token, lexicon);
  return {{"token", TokenName(odds.token, lexicon)},
          {"logprob", odds.log_probability},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

// The older form, in columns. Nothing predicts a prompt's first token.
Values ScoreColumns(const Reply& reply, bool echo, const Lexicon& lexicon) {
  Values columns;
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    columns[key] = Values::array();
  size_t characters = 0;
  const auto add = [&](TokenId id, const TokenScore* score) {
    Values likeliest;
    if (score != nullptr) {
      for (const Odds& odds : score->likeliest)
        likeliest[TokenName(odds.token, lexicon)] = odds.log_probability;
      likeliest[TokenName(id, lexicon)] = score->own.log_probability;
    }
    columns["tokens"].push_back(TokenName(id, lexicon));
    columns["token_logprobs"].push_back(score != nullptr ? Values(score->own.log_probability)
                                                         : Values());
    columns["top_logprobs"].push_back(std::move(likeliest));
    columns["text_offset"].push_back(characters);
    characters += std::ranges::count_if(BytesOf(id, lexicon),
                                        [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  if (echo) add(reply.opening().ids.front(), nullptr);
  for (const TokenScore& score : reply.prompt_scores()) add(score.own.token, &score);
  for (const TokenScore& score : reply.scores()) add(score.own.token, &score);
  return columns;
}

Values MessageJson(const Reply& reply) {
  const OutputMessage message = reply.message();
  Values json = {{"role", "assistant"}, {"content", message.content}, {"refusal", nullptr}};
  if (reply.opening().form == Opening::Form::kReasoning || !message.reasoning.empty())
    json["reasoning_content"] = message.reasoning;
  for (const ToolCall& call : message.tool_calls) {
    json["tool_calls"].push_back(
        {{"id", call.id},
         {"type", "function"},
         {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  return json;
}

Values ChoiceJson(const OpenAiForm& form, const Reply& reply, size_t index, bool scored,
                  const Lexicon& lexicon) {
  Values choice = {{"index", index}};
  if (form.endpoint == Endpoint::kChat) {
    choice["message"] = MessageJson(reply);
    choice["logprobs"] =
        scored ? Values{{"content", ScoresJson(reply.scores(), lexicon)}} : Values();
  } else {
    const bool echoes = form.echo && lexicon.has_tokenizer();
    choice["text"] =
        (echoes ? lexicon.tokenizer().Decode(reply.opening().ids) : "") + reply.message().content;
    choice["logprobs"] = scored ? ScoreColumns(reply, form.echo, lexicon) : Values();
    if (form.token_ids) choice["prompt_token_ids"] = reply.opening().ids;
  }
  choice["finish_reason"] = reply.finish_reason();
  if (form.token_ids) choice["token_ids"] = reply.tokens();
  return choice;
}

Values UsageJson(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.answer_tokens},
          {"total_tokens", usage.prompt_tokens + usage.answer_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

}  // namespace

Values ScoresJson(std::span<const TokenScore> scores, const Lexicon& lexicon) {
  Values all = Values::array();
  for (const TokenScore& score : scores) {
    Values& likeliest = all.emplace_back(OddsJson(score.own, lexicon))["top_logprobs"] =
        Values::array();
    for (const Odds& odds : score.likeliest) likeliest.push_back(OddsJson(odds, lexicon));
  }
  return all;
}

Values OpenAiResponse(const OpenAiForm& form, const Exchange& exchange, const Lexicon& lexicon,
                      std::string_view key, std::string_view model) {
  const bool chat = form.endpoint == Endpoint::kChat,
             scored = exchange.query().settings.alternatives.has_value();
  Values choices = Values::array();
  for (const Reply& reply : exchange.replies())
    choices.push_back(ChoiceJson(form, reply, choices.size(), scored, lexicon));
  Values response = {{"id", fmt::format("{}-{}", chat ? "chatcmpl" : "cmpl", key)},
                     {"object", chat ? "chat.completion" : "text_completion"},
                     {"created", std::time(nullptr)},
                     {"model", form.model.empty() ? model : form.model},
                     {"choices", std::move(choices)},
                     {"usage", UsageJson(exchange.usage())}};
  if (chat && form.token_ids) response["prompt_token_ids"] = exchange.query().openings.front().ids;
  return response;
}

Values OpenAiRefusal(std::string_view message) {
  return {{"error",
           {{"message", message},
            {"type", "invalid_request_error"},
            {"param", nullptr},
            {"code", nullptr}}}};
}

}  // namespace sluice::api
