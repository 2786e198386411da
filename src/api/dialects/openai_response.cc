#include "api/dialects/openai_response.h"

#include <ctime>

#include <nlohmann/json.hpp>

#include "api/dialects/openai_scores.h"

namespace sluice::api {
namespace {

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
    choice["text"] =
        (form.echo ? lexicon.TextOf(reply.opening().ids) : "") + reply.message().content;
    choice["logprobs"] = scored ? ScoreColumns().Next(reply, form.echo, 0, lexicon) : Values();
    if (form.token_ids) choice["prompt_token_ids"] = reply.opening().ids;
  }
  choice["finish_reason"] = reply.finish_reason();
  if (form.token_ids) choice["token_ids"] = reply.tokens();
  return choice;
}

}  // namespace

Values OpenAiHead(const OpenAiForm& form, std::string_view key, std::string_view model) {
  const bool chat = form.endpoint == Endpoint::kChat;
  return {{"id", fmt::format("{}-{}", chat ? "chatcmpl" : "cmpl", key)},
          {"object", chat ? "chat.completion" : "text_completion"},
          {"created", std::time(nullptr)},
          {"model", form.model.empty() ? model : form.model},
          {"choices", Values::array()}};
}

Values OpenAiUsage(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.answer_tokens},
          {"total_tokens", usage.prompt_tokens + usage.answer_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

Values OpenAiResponse(const OpenAiForm& form, const Exchange& exchange, const Lexicon& lexicon,
                      std::string_view key, std::string_view model) {
  const bool scored = exchange.query().settings.alternatives.has_value();
  Values response = OpenAiHead(form, key, model);
  Values& choices = response["choices"];
  for (const Reply& reply : exchange.replies())
    choices.push_back(ChoiceJson(form, reply, choices.size(), scored, lexicon));
  response["usage"] = OpenAiUsage(exchange.usage());
  if (form.endpoint == Endpoint::kChat && form.token_ids)
    response["prompt_token_ids"] = exchange.query().openings.front().ids;
  return response;
}

}  // namespace sluice::api
