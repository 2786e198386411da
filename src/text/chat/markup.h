#pragma once

// The syntax of Kimi's chat format. A tag is control tokens around a header of ordinary ones:
//
//   <|open|>call tool="run" index="1"<|sep|> ... <|close|>call<|sep|>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/chat/chat_prompt.h"
#include "text/tokenizer/token_table.h"
#include "text/tokenizer/tokenizer.h"

namespace sluice {

struct ControlTokens {
  // Throws kCheckpoint if the tokenizer lacks one of them.
  explicit ControlTokens(const Tokenizer& tokenizer);
  // For other formats. Those that one lacks are kNoToken.
  ControlTokens(TokenId open_id, TokenId close_id, TokenId separator_id, TokenId end)
      : open(open_id),
        close(close_id),
        separator(separator_id),
        end_of_message(end),
        end_of_sequence(end) {}

  bool IsStop(TokenId id) const { return id == end_of_message || id == end_of_sequence; }

  TokenId open;
  TokenId close;
  TokenId separator;
  TokenId end_of_message;
  TokenId end_of_sequence;
};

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
