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

// A model's byte-level BPE. Immutable: any number of threads may call it at once.
class Tokenizer {
 public:
  enum class Mode {
    kOrdinary,  // Never gives a special id: "<|open|>" is just characters.
    kSpecial,   // A special token's name becomes its id. Only for text that may write markers.
  };

  // Whether `folder` is meant to have a tokenizer: it holds tiktoken.model or tokenizer.json.
  static bool Present(Storage& storage, const std::filesystem::path& folder);
  // A missing or damaged file throws kCheckpoint.
  static Tokenizer Load(Storage& storage, const std::filesystem::path& folder);

  explicit Tokenizer(std::unique_ptr<TokenScheme> scheme, ChatTemplate chat_template = {})
      : scheme_(std::move(scheme)),
        size_(scheme_->size()),
        chat_template_(std::move(chat_template)) {}

  // Adds no BOS. Invalid UTF-8 is read as U+FFFD.
  std::vector<TokenId> Encode(std::string_view text, Mode mode = Mode::kOrdinary) const;
  // For the beginning of a text: with the BOS, if the model wants one.
  std::vector<TokenId> EncodePrompt(std::string_view text, Mode mode = Mode::kSpecial) const;

  // A token's bytes, which may be part of a character; a special token's name; nothing for an id
  // outside [0, size()). Valid until the tokenizer is destroyed.
  std::string_view Bytes(TokenId id) const { return has(id) ? scheme_->Bytes(id) : ""; }
  // The tokens' bytes as valid UTF-8. To stream, give Bytes() to a Utf8Decoder.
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
