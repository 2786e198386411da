// A model's byte-level BPE tokenizer, from a tiktoken.model or a tokenizer.json. It is immutable,
// so any number of threads may call it at once.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "os/storage.h"
#include "text/tokenizer/chat_template.h"
#include "text/tokenizer/scheme.h"

namespace sluice {

class Tokenizer {
 public:
  enum class Mode {
    kOrdinary,  // Never gives a special id: "<|open|>" is just characters.
    kSpecial,   // A special token's name becomes its id. Only for text that may write markers.
  };

  // Whether `folder` is meant to have a tokenizer: it holds tiktoken.model or tokenizer.json.
  static bool Present(Storage& storage, const std::filesystem::path& folder);
  // Reads the tokenizer and chat template in `folder`. A missing or damaged file throws
  // kCheckpoint.
  static Tokenizer Load(Storage& storage, const std::filesystem::path& folder);

  explicit Tokenizer(std::unique_ptr<TokenScheme> scheme, ChatTemplate chat_template = {})
      : scheme_(std::move(scheme)),
        size_(scheme_->size()),
        chat_template_(std::move(chat_template)) {}

  // Returns the ids of `text`, with no BOS. Invalid UTF-8 is read as U+FFFD.
  std::vector<TokenId> Encode(std::string_view text, Mode mode = Mode::kOrdinary) const;
  // Encodes the beginning of a sequence: it starts with the BOS, if the model wants one.
  std::vector<TokenId> EncodePrompt(std::string_view text, Mode mode = Mode::kSpecial) const;

  // Returns a token's bytes, which may be part of a character, or a special token's name, or
  // nothing for an id outside [0, size()). The view is valid until the tokenizer is destroyed.
  std::string_view Bytes(TokenId id) const { return has(id) ? scheme_->Bytes(id) : ""; }
  // Returns the tokens' bytes as valid UTF-8. To stream, give Bytes() to a Utf8Decoder.
  std::string Decode(std::span<const TokenId> ids) const;

  TokenId size() const { return size_; }
  bool IsSpecial(TokenId id) const { return has(id) && scheme_->IsSpecial(id); }
  std::optional<TokenId> FindSpecial(std::string_view name) const {
    return scheme_->FindSpecial(name);
  }
  const ChatTemplate& chat_template() const { return chat_template_; }

 private:
  bool has(TokenId id) const { return id >= 0 && id < size_; }

  std::unique_ptr<TokenScheme> scheme_;
  TokenId size_;
  ChatTemplate chat_template_;
};

}  // namespace sluice
