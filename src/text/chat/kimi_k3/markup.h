#pragma once

// The syntax of Kimi's chat format. A tag is control tokens around a header of ordinary ones:
//
//   <|open|>call tool="run" index="1"<|sep|> ... <|close|>call<|sep|>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/chat/chat_format.h"

namespace sluice {

// Finds the format's control tokens. Throws kCheckpoint if `tokenizer` lacks one of them.
ControlTokens MarkupControlTokens(const Tokenizer& tokenizer);

// The names that the model's tags may have.
inline constexpr std::string_view kElementNames[] = {"message", "think",    "response", "tools",
                                                     "call",    "argument", "json"};

// Escapes `value` for use between the quotes of an attribute.
std::string EscapeAttribute(std::string_view value);

// Collects ids. Each text is tokenized by itself in ordinary mode, so none can forge a tag or merge
// with its neighbour. The tokenizer must outlive it. One thread at a time.
class MarkupWriter {
 public:
  struct Attribute {
    std::string_view key;
    std::string value;
  };

  MarkupWriter(const Tokenizer& tokenizer, const ControlTokens& control)
      : tokenizer_(tokenizer), control_(control) {}

  void Text(std::string_view text);
  // Throws kCheckpoint if the tokenizer lacks the tokens for one.
  void Image(const ImagePtr& image);
  void Open(std::string_view name, const std::vector<Attribute>& attributes = {});
  void Close(std::string_view name);
  // Open, Text and Close.
  void Element(std::string_view name, const std::vector<Attribute>& attributes,
               std::string_view text);
  void EndHeader() { ids_.push_back(control_.separator); }
  void EndMessage() { ids_.push_back(control_.end_of_message); }

  ChatPrompt Take() { return {std::exchange(ids_, {}), std::exchange(slots_, {})}; }

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
  std::vector<TokenId> ids_;
  std::vector<ChatPrompt::Slot> slots_;
};

struct Tag {
  bool opens = false;
  std::string header;  // The name, then key="value" pairs.

  std::string_view name() const;
  // Unescaped, as valid UTF-8.
  std::optional<std::string> Attribute(std::string_view key) const;
};

// Tells tags from text in what the model writes. Only ids are structure: the same characters in
// ordinary tokens are text. The tokenizer must outlive it. One thread at a time.
class MarkupReader {
 public:
  // What a token gave. The text follows the tag.
  struct Step {
    std::optional<Tag> tag;
    std::string text;
  };

  MarkupReader(const Tokenizer& tokenizer, const ControlTokens& control)
      : tokenizer_(tokenizer), control_(control) {}

  // Drops unknown ids, a stray separator, and special ids that are not part of a tag. A header
  // whose separator is missing or misspelt ends where it stops being a header, and the rest is
  // text.
  Step Push(TokenId id);
  // Ends a header that has no separator, as the end of the output does.
  Step Finish();

  // The tag whose header has begun and not ended.
  const std::optional<Tag>& unfinished() const { return unfinished_; }
  // Whether Finish would give text.
  bool holds_text() const;

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
  std::optional<Tag> unfinished_;
};

}  // namespace sluice
