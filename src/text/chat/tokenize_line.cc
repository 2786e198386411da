#include "text/chat/tokenize_line.h"

#include "base/error.h"
#include "base/json/json.h"
#include "text/chat/chat_format.h"
#include "text/chat/content_parts.h"

namespace sluice {

std::vector<TokenId> TokenizeLine(const Tokenizer& tokenizer, std::string_view line,
                                  Tokenizer::Mode mode, std::string_view chat_format) {
  const Json input = ParseJson(line);
  if (const Json& request = input["request"]; !request.is_null()) {
    const ChatRequest chat = ParseChatRequest(request);
    RefuseUnreadableQuestion(chat);
    return ChatFormat::Require(tokenizer, chat_format)->Encode(chat);
  }
  if (const Json& text = input["text"]; text.type() == Json::Type::kString) {
    return tokenizer.Encode(text.text(), mode);
  }
  Fail(ErrorKind::kInput,
       R"(Expected an object with "text", a string, or "request", a chat-completions body.)");
}

}  // namespace sluice
