#include "serve/protocols/openai_response.h"

#include <ctime>
#include <utility>

#include <nlohmann/json.hpp>

#include "serve/protocols/openai_scores.h"

namespace sluice::api {
namespace {

Values MessageJson(const OpenAiForm& form, const Reply& reply) {
  const OutputMessage message = reply.message();
  Values json = {{"role", "assistant"}, {"content", message.content}, {"refusal", nullptr}};
  if (reply.opening().form == Opening::Form::kReasoning || !message.reasoning.empty())
    json["reasoning_content"] = message.reasoning;
  for (const ToolCall& call : message.tool_calls) {
    Values item = ToolCallJson(form, call);
    if (form.function_call) {
      json["function_call"] = std::move(item["function"]);
    } else {
      json["tool_calls"].push_back(std::move(item));
    }
  }
  return json;
}

// Returns the members of an object, without its braces.
std::string Members(const Values& object) {
  const std::string text = Dump(object);
  return text.substr(1, text.size() - 2);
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

Values ToolCallJson(const OpenAiForm& form, const ToolCall& call) {
  if (form.tools.Find(call.name).kind == ClientTool::Kind::kCustom) {
    return {{"id", call.id},
            {"type", "custom"},
            {"custom", {{"name", call.name}, {"input", CustomToolInput(call.arguments)}}}};
  }
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

std::string_view OpenAiFinishReason(const OpenAiForm& form, const Reply& reply) {
  const std::string_view reason = reply.finish_reason();
  return form.function_call && reason == "tool_calls" ? "function_call" : reason;
}

Values OpenAiUsage(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.answer_tokens},
          {"total_tokens", usage.prompt_tokens + usage.answer_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

OpenAiBody::OpenAiBody(OpenAiForm form, const ReplyGroup& group, const TextProcessor& processor,
                       std::string_view key, std::string_view model)
    : form_(std::move(form)), group_(group), processor_(processor) {
  Values head = OpenAiHead(form_, key, model);
  head.erase("choices");
  form_.warnings.AddTo(head);
  QueueText('{' + Members(head) + R"(,"choices":[)");
}

std::string OpenAiBody::Next() {
  if (runs_.empty() && queued_choices_ < group_.replies().size()) {
    QueueChoice(queued_choices_++);
    if (queued_choices_ == group_.replies().size()) QueueEnd();
  }
  if (runs_.empty()) return "";
  Run& run = runs_.front();
  std::string piece = run.piece(run.done++);
  if (run.done == run.count) runs_.pop_front();
  return piece;
}

void OpenAiBody::QueueText(std::string text) {
  runs_.push_back({1, [text = std::move(text)](size_t) mutable { return std::move(text); }});
}

void OpenAiBody::QueueArray(size_t count, std::function<Values(size_t)> item) {
  if (count == 0) return QueueText("[]");
  runs_.push_back({count, [item = std::move(item)](size_t index) {
                     return (index == 0 ? '[' : ',') + Dump(item(index));
                   }});
  QueueText("]");
}

void OpenAiBody::QueueChoice(size_t index) {
  const Reply& reply = group_.replies()[index];
  Values before = {{"index", index}}, after;
  if (form_.endpoint == Endpoint::kChat) {
    before["message"] = MessageJson(form_, reply);
  } else {
    before["text"] =
        (form_.echo ? processor_.TextOf(reply.opening().ids) : "") + reply.message().content;
    if (form_.token_ids) after["prompt_token_ids"] = reply.opening().ids;
  }
  after["finish_reason"] = OpenAiFinishReason(form_, reply);
  if (form_.token_ids) after["token_ids"] = reply.tokens();
  QueueText((index == 0 ? "{" : ",{") + Members(before) + R"(,"logprobs":)");
  QueueScores(reply);
  QueueText(',' + Members(after) + '}');
}

void OpenAiBody::QueueScores(const Reply& reply) {
  if (!group_.query().settings.alternatives) return QueueText("null");
  if (form_.endpoint == Endpoint::kChat) {
    QueueText(R"({"content":)");
    QueueArray(reply.scores().size(),
               [this, &reply](size_t i) { return ScoreJson(reply.scores()[i], processor_); });
    return QueueText("}");
  }
  const size_t rows = ScoreColumns::PromptRows(reply, form_.echo) + reply.scores().size();
  for (char before = '{'; const auto& [column, name] : ScoreColumns::kNames) {
    QueueText(fmt::format(R"({}"{}":)", std::exchange(before, ','), name));
    QueueArray(rows, [this, &reply, which = column, columns = ScoreColumns()](size_t row) mutable {
      return columns.Cell(reply, form_.echo, which, row, processor_);
    });
  }
  QueueText("}");
}

void OpenAiBody::QueueEnd() {
  Values rest = {{"usage", OpenAiUsage(group_.usage())}};
  if (form_.endpoint == Endpoint::kChat && form_.token_ids)
    rest["prompt_token_ids"] = group_.query().openings.front().ids;
  QueueText("]," + Members(rest) + '}');
}

}  // namespace sluice::api
