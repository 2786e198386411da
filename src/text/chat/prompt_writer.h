// Writes a prompt that its model's own template would render as one string and then tokenize.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_request.h"
#include "text/tokenizer/tokenizer.h"

namespace sluice {

// All text between two markers is tokenized together, as in the model's own template, but only the
// format's strings can write a marker. The tokenizer must outlive the writer.
class PromptWriter {
 public:
  explicit PromptWriter(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // Writes `text` as characters, whatever markers it spells.
  void Text(std::string_view text) { text_ += text; }
  // Writes a string of the format's own, in which a special token's name becomes that token.
  void Markup(std::string_view markup);
  std::vector<TokenId> Take();

 private:
  void Flush();

  const Tokenizer& tokenizer_;
  std::string text_;
  std::vector<TokenId> ids_;
};

// Returns the parts of `message` with `separator` between them. Throws kInput if one is an image.
std::string TextOf(const ChatMessage& message, std::string_view separator = "");

// Returns the arguments of `call` as an object, for formats that write each one by itself. Text
// that is no JSON object becomes the one argument "arguments".
Json ArgumentObject(const ToolCall& call);

}  // namespace sluice
