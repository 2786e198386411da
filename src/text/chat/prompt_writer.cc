#include "text/chat/prompt_writer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/refusal.h"

namespace sluice {

void PromptWriter::Markup(std::string_view markup) {
  for (const TokenId id : tokenizer_.Encode(markup, Tokenizer::Mode::kSpecial)) {
    if (!tokenizer_.IsSpecial(id)) {
      Text(tokenizer_.Bytes(id));
      continue;
    }
    Flush();
    ids_.push_back(id);
  }
}

std::vector<TokenId> PromptWriter::Take() {
  Flush();
  return std::move(ids_);
}

void PromptWriter::Flush() {
  std::ranges::copy(tokenizer_.Encode(std::exchange(text_, "")), std::back_inserter(ids_));
}

std::string TextOf(const ChatMessage& message, std::string_view separator) {
  if (message.HasImages())
    RefuseInput(
        "images cannot be read: this model has no vision tower that Sluice runs. Send text only.");
  std::string text;
  for (const ContentPart& part : message.content) {
    if (&part != &message.content.front()) text += separator;
    text += part.text;
  }
  return text;
}

Json ArgumentObject(const ToolCall& call) {
  if (call.arguments.empty()) return Json::Object({});
  Json parsed = IsJson(call.arguments) ? ParseJson(call.arguments) : Json();
  if (parsed.type() == Json::Type::kObject) return parsed;
  return Json::Object({{"arguments", Json::String(call.arguments)}});
}

}  // namespace sluice
