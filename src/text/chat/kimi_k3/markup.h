// Writes and reads the tags of Kimi K3's chat format. A tag is control tokens around a header of
// ordinary ones:
//
//   <|open|>call tool="run" index="1"<|sep|> ... <|close|>call<|sep|>
#pragma once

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

// Collects the ids of a prompt. Each text is tokenized by itself in ordinary mode, so none can
// forge a tag or merge with its neighbour. The tokenizer must outlive it. One thread at a time may
// use it.
class MarkupWriter {
 public:
  struct Attribute {
    std::string_view key;
    std::string value;
  };

  MarkupWriter(const Tokenizer& tokenizer, const ControlTokens& control)
      : tokenizer_(tokenizer), control_(control) {}

  void Text(std::string_view text);
  // Writes the image's placeholder. Throws kCheckpoint if the tokenizer lacks the tokens for one.
  void Image(const ImagePtr& image);
  void Open(std::string_view name, const std::vector<Attribute>& attributes = {});
  void Close(std::string_view name);
  // Writes an opening tag, `text` and the closing tag.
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
  // Returns the attribute `key`, unescaped and as valid UTF-8.
  std::optional<std::string> Attribute(std::string_view key) const;
};

// Tells tags from text in what the model writes. Only control tokens are structure: the same
// characters in ordinary tokens are text. The tokenizer must outlive it. One thread at a time may
// use it.
class MarkupReader {
 public:
  // What one token has completed. If it has both, the text follows the tag.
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

  // Returns the tag whose header has begun and not ended.
  const std::optional<Tag>& unfinished() const { return unfinished_; }
  // Whether Finish would give text.
  bool holds_text() const;

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
  std::optional<Tag> unfinished_;
};

}  // namespace sluice
