#include "serve/protocols/openai_request.h"

#include "base/error.h"
#include "serve/protocols/fields.h"
#include "text/grammar/turn_grammar.h"

namespace sluice::api {
namespace {

constexpr size_t kDefaultCompletionTokens = 16;

void RefuseUnsupported(const Field& body) {
  RefuseFields(body, {{"functions", "Use tools"},
                      {"audio", "The model writes only text"},
                      {"web_search_options", "Offer a tool that searches"},
                      {"moderation", "Moderate in the client"},
                      {"suffix", "The model only continues a text"},
                      {"min_tokens", "Use ignore_eos"},
                      {"use_beam_search", "Use n"},
                      {"prompt_logprobs", "Use echo with logprobs"},
                      {"truncate_prompt_tokens", "Shorten the prompt"},
                      {"allowed_token_ids", "Use logit_bias"},
                      {"bad_words", "Use logit_bias"},
                      {"structured_outputs", "Use response_format"},
                      {"grammar", "Use response_format"},
                      {"json_schema", "Use response_format"},
                      {"guided_json", "Use response_format"},
                      {"guided_choice", "Use response_format"},
                      {"guided_regex", "Use response_format"},
                      {"guided_grammar", "Use response_format"}});
  for (const Field& modality : body["modalities"].Items()) {
    if (modality.String() != "text") modality.Reject(R"("text")");
  }
}

void CheckTools(const Field& tools, std::set<std::string>& names) {
  for (const Field& tool : tools.Items()) {
    if (tool["type"].String() != "function") tool["type"].Reject(R"("function")");
    CheckFunction(tool["function"]["name"], tool["function"]["parameters"], names);
  }
}

void CheckToolChoice(const Field& choice) {
  if (choice.Is(Json::Type::kObject)) {
    if (choice["type"].String() != "function") choice["type"].Reject(R"("function")");
    if (const Field name = choice["function"]["name"]; name.String().empty())
      name.Reject("a tool's name");
  } else if (const std::string& name = choice.String();
             choice.given() && name != "auto" && name != "none" && name != "required") {
    choice.Reject("auto, none, required or a function");
  }
}

void CheckResponseFormat(const Field& format) {
  const std::string type = format["type"].String();
  if (format["schema"].given()) format["schema"].Reject("within a json_schema, of that type");
  if (type == "json_schema") {
    format["json_schema"]["schema"].Required(Json::Type::kObject);
  } else if (format.given() && type != "text" && type != "json_object") {
    format["type"].Reject("text, json_object or json_schema");
  }
}

void ReadEnding(const Field& body, Endpoint endpoint, const TextProcessor& processor,
                Settings& settings) {
  for (const Field& field : {body["max_tokens"], body["max_completion_tokens"]}) {
    if (field.given())
      settings.max_tokens = field.Integer(endpoint == Endpoint::kChat ? 1 : 0, INT64_MAX);
  }
  ReadStopStrings(body["stop"], settings);
  if (body["stop_token_ids"].given())
    settings.stop_tokens = ReadIds(body["stop_token_ids"], processor);
  if (body["ignore_eos"].given()) settings.ignore_eos = body["ignore_eos"].IsTrue();
}

size_t ReadAlternatives(const Field& field) {
  return field.given() ? field.Integer(0, kMaxAlternatives) : 0;
}

void ReadChat(const Field& body, const TextProcessor& processor, const Defaults& defaults,
              const ReserveMemory& reserve, Query& query) {
  ChatRequest chat = ParseChatRequest(body.value(), defaults.effort);
  CheckChatBody(body);
  query.openings = {OpenWithDefaults(processor, std::move(chat), defaults, reserve)};
  const size_t alternatives = ReadAlternatives(body["top_logprobs"]);
  if (body["logprobs"].IsTrue() || alternatives > 0) query.settings.alternatives = alternatives;
}

// `prompt` is a string or an array of token ids, or an array of either.
std::vector<Field> PromptsIn(const Field& prompt) {
  const std::vector<Json>& items = prompt.value().items();
  if (items.empty() && !prompt.Is(Json::Type::kString))
    prompt.Reject("a string, token ids, or an array of either");
  return items.empty() || items.front().type() == Json::Type::kNumber ? std::vector{prompt}
                                                                      : prompt.Items();
}

void ReadCompletions(const Field& body, const TextProcessor& processor,
                     const ReserveMemory& reserve, Query& query) {
  const Field format = body["response_format"];
  CheckResponseFormat(format);
  const auto [kind, schema] = ParseResponseFormat(format);
  const std::vector<Field> prompts = PromptsIn(body["prompt"]);
  if (prompts.size() * query.replies_each > kMaxReplies) {
    Fail(ErrorKind::kInput, "{} prompts times n = {} is past the limit of {} choices.",
         prompts.size(), query.replies_each, kMaxReplies);
  }
  const std::shared_ptr<const Grammar> grammar = TextGrammar(kind, schema, reserve);
  for (const Field& prompt : prompts) {
    std::vector<TokenId> ids = prompt.Is(Json::Type::kString)
                                   ? processor.tokenizer().EncodePrompt(prompt.String())
                                   : ReadIds(prompt, processor);
    Opening& opening = query.openings.emplace_back(OpenText(processor, {std::move(ids)}));
    opening.grammar = grammar;
    opening.is_structured = grammar != nullptr;
  }
  Settings& settings = query.settings;
  settings.max_tokens = settings.max_tokens.value_or(kDefaultCompletionTokens);
  settings.score_prompt = body["echo"].IsTrue();
  if (const Field scores = body["logprobs"]; !scores.Is(Json::Type::kBoolean)) {
    if (scores.given()) settings.alternatives = ReadAlternatives(scores);
  } else if (scores.IsTrue()) {
    settings.alternatives = 0;
  }
}

}  // namespace

void CheckChatBody(const Field& body) {
  RefuseFields(body, {{"continue_final_message", R"(Give that message "partial": true)"}});
  if (const Field opens = body["add_generation_prompt"]; opens.IsFalse()) opens.Reject("true");
  std::set<std::string> names;
  CheckTools(body["tools"], names);
  for (const Field& message : body["messages"].Items()) {
    const Field tools = message["tools"];
    if (tools.Items().empty()) continue;
    const std::string& role = message["role"].String();
    const Json& content = message["content"].value();
    if ((role != "system" && role != "developer") || !content.text().empty() ||
        !content.items().empty()) {
      Fail(ErrorKind::kInput, "{} needs a system message without content. Give it one of its own.",
           tools.path());
    }
    CheckTools(tools, names);
  }
  CheckToolChoice(body["tool_choice"]);
  CheckResponseFormat(body["response_format"]);
}

OpenAiRequest ReadOpenAiRequest(Endpoint endpoint, const Json& json, const TextProcessor& processor,
                                const Defaults& defaults, const ReserveMemory& reserve) {
  const Field body(json, "");
  RefuseUnsupported(body);
  Query query = {.settings = defaults.settings, .scope = ReadCacheSalt(body)};
  ReadSampling(body, processor, query.settings.sampling);
  ReadEnding(body, endpoint, processor, query.settings);
  CheckSettings(query.settings);
  if (body["n"].given()) query.replies_each = body["n"].Integer(1, kMaxReplies);
  if (const Field best_of = body["best_of"];
      best_of.given() && best_of.Number() != static_cast<double>(query.replies_each)) {
    best_of.Reject("the same as n");
  }
  endpoint == Endpoint::kChat ? ReadChat(body, processor, defaults, reserve, query)
                              : ReadCompletions(body, processor, reserve, query);
  return {{endpoint, body["model"].String(), query.settings.score_prompt,
           body["return_token_ids"].IsTrue()},
          std::move(query)};
}

}  // namespace sluice::api
