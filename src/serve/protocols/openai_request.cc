#include "serve/protocols/openai_request.h"

#include "base/refusal.h"
#include "serve/protocols/fields.h"
#include "text/grammar/turn_grammar.h"

namespace sluice::api {
namespace {

constexpr size_t kDefaultCompletionTokens = 16;

void RefuseUnsupported(const Field& body) {
  RefuseFields(body, {{"web_search_options", "Offer a tool that searches"},
                      {"moderation", "Moderate in the client"},
                      {"suffix", "The model only continues a text"},
                      {"min_tokens", "Use ignore_eos"},
                      {"use_beam_search", "Use n"},
                      {"prompt_logprobs", "Use echo with logprobs"},
                      {"allowed_token_ids", "Use logit_bias"},
                      {"bad_words", "Use logit_bias"},
                      {"grammar", "Use response_format"},
                      {"guided_choice", "Use response_format"},
                      {"guided_regex", "Use response_format"},
                      {"guided_grammar", "Use response_format"}});
  for (const Field& modality : body["modalities"].Items()) {
    if (modality.String() != "text") modality.Reject(R"("text")");
  }
  for (const char* key : {"choice", "regex", "grammar", "structural_tag"}) {
    if (const Field other = body["structured_outputs"][key]; other.given())
      other.Reject("absent, since Sluice enforces only JSON schemas");
  }
}

// Sluice never cuts a prompt, so a request may ask for that only where it would change nothing.
void RefuseTruncation(const Field& limit, const Query& query) {
  for (const Opening& opening : query.openings) {
    if (limit.given() && opening.ids.size() > ParseTokenLimit(limit)) {
      limit.Reject(fmt::format("at least the prompt's {} tokens, since a prompt is never cut",
                               opening.ids.size()));
    }
  }
}

void CheckResponseFormat(const Field& format) {
  const std::string type = format["type"].String();
  if (type == "json_schema") {
    if (!format["schema"].given()) format["json_schema"]["schema"].Required(Json::Type::kObject);
  } else if (format.given() && type != "text" && type != "json_object") {
    format["type"].Reject("text, json_object or json_schema");
  }
}

bool HasFunctions(const Field& body) {
  return body["tools"].Items().empty() && !body["functions"].Items().empty();
}

void ReadEnding(const Field& body, Endpoint endpoint, const TextProcessor& processor,
                Settings& settings) {
  for (const Field& field : {body["n_predict"], body["max_tokens"], body["max_completion_tokens"]})
    ReadMaxTokens(field, /*zero_is_none=*/endpoint == Endpoint::kChat, settings);
  ReadStopStrings(body["stop"], settings);
  if (body["stop_token_ids"].given())
    settings.stop_tokens = ReadIds(body["stop_token_ids"], processor);
  if (body["ignore_eos"].given()) settings.ignore_eos = body["ignore_eos"].IsTrue();
}

size_t ReadAlternatives(const Field& field) {
  return field.given() ? field.Integer(0, kMaxAlternatives) : 0;
}

void ReadChat(const Field& body, const TextProcessor& processor, const Defaults& defaults,
              const ReserveMemory& reserve, Query& query, OpenAiForm& form) {
  Conversation conversation(Vendor::kOpenAi);
  ReadChatBody(body, defaults.effort, conversation);
  query.openings = {conversation.Open(processor, defaults, reserve)};
  form.function_call = HasFunctions(body);
  form.tools = conversation.tools.names();
  form.warnings = std::move(conversation.warnings);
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
  CheckResponseFormat(body["response_format"]);
  ChatRequest format;
  ParseResponseFormat(body, format);
  const std::vector<Field> prompts = PromptsIn(body["prompt"]);
  if (prompts.size() * query.replies_each > kMaxReplies) {
    RefuseInput("{} prompts times n = {} is past the limit of {} choices.", prompts.size(),
                query.replies_each, kMaxReplies);
  }
  const std::shared_ptr<const Grammar> grammar = TextGrammar(
      format.response_format, format.response_schema, reserve, format.response_schema_strict);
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

void ReadChatBody(const Field& body, Effort default_effort, Conversation& conversation) {
  ChatRequest& chat = conversation.chat = ParseChatRequest(body.value(), default_effort);
  if (const Field opens = body["add_generation_prompt"]; opens.IsFalse() && !chat.prefill)
    opens.Reject("true");
  if (const Field goes_on = body["continue_final_message"]; goes_on.IsTrue() && !chat.prefill)
    goes_on.Reject("false unless the last message is the assistant's");
  const bool functions = HasFunctions(body);
  if (!functions) RefuseFields(body, {{"functions", "Beside tools, put them there too"}});
  conversation.tools.Offer(body[functions ? "functions" : "tools"]);
  for (const Field& message : body["messages"].Items()) {
    const Field tools = message["tools"];
    if (tools.Items().empty()) continue;
    const std::string& role = message["role"].String();
    const Json& content = message["content"].value();
    if ((role != "system" && role != "developer") || !content.text().empty() ||
        !content.items().empty()) {
      RefuseInput("{} needs a system message without content. Give it one of its own.",
                  tools.path());
    }
    conversation.tools.NoteDeclared(tools);
  }
  conversation.tools.Choose(body[functions ? "function_call" : "tool_choice"]);
  // A message has room for only one `function_call`.
  if (functions) chat.parallel_tool_calls = false;
  CheckResponseFormat(body["response_format"]);
  if (body["web_search_options"].given())
    conversation.warnings.Add("web_search_options is ignored, since Sluice searches nothing.");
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
      best_of.given() && best_of.Number() > static_cast<double>(query.replies_each)) {
    best_of.Reject("at most n");
  }
  OpenAiForm form = {.endpoint = endpoint,
                     .model = body["model"].String(),
                     .token_ids = body["return_token_ids"].IsTrue()};
  if (endpoint == Endpoint::kChat) {
    ReadChat(body, processor, defaults, reserve, query, form);
  } else {
    ReadCompletions(body, processor, reserve, query);
    WarnOfUnenforced(query.openings.front(), form.warnings);
  }
  RefuseTruncation(body["truncate_prompt_tokens"], query);
  form.echo = query.settings.score_prompt;
  return {std::move(form), std::move(query)};
}

}  // namespace sluice::api
