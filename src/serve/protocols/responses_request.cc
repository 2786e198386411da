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
                      {"moderation", "Moderate in the client"}});
  constexpr std::string_view kScores = "log probabilities are in /v1/chat/completions";
  if (const Field scores = body["top_logprobs"]; scores.given() && scores.Number() != 0)
    scores.Reject(fmt::format("0, since {}", kScores));
  for (const Field& wanted : body["include"].Items()) {
    if (wanted.String() == "message.output_text.logprobs")
      wanted.Reject(fmt::format("something else, since {}", kScores));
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
  Conversation conversation(
      Vendor::kOpenAi, {.effort = ParseEffort(body["reasoning"]["effort"], served.defaults.effort),
                        .parallel_tool_calls = !body["parallel_tool_calls"].IsFalse()});
  conversation.tools.Offer(body["tools"]);
  ReadTextFormat(body["text"]["format"], conversation.chat);
  ReadResponsesHistory(body, conversation);
  conversation.tools.Choose(body["tool_choice"]);
  Query query = {{conversation.Open(served.processor, served.defaults, reserve)},
                 SeededBy(key, served.defaults).settings};
  query.scope = ReadCacheSalt(body);
  ReadSampling(body, served.processor, query.settings.sampling);
  ReadMaxTokens(body["max_output_tokens"], /*zero_is_none=*/true, query.settings);
  if (body["prompt_cache_options"]["prewarm"].IsTrue()) query.settings.max_tokens = 0;
  Values echo = Echo(body, served, query.settings.sampling);
  conversation.warnings.AddTo(echo);
  const ToolNames& tools = conversation.tools.names();
  const size_t echo_bytes = kRepeatedTextCopies * Dump(echo).size() + tools.bytes();
  return {.query = std::move(query),
          .responder = MakeItemResponder(key, std::move(echo), tools),
          .streams = body["stream"].IsTrue(),
          .responder_bytes = echo_bytes};
}

}  // namespace sluice::api
