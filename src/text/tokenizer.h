#pragma once

#include <bitset>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "io/storage.h"
#include "text/token_table.h"

namespace sluice {

// Kimi's byte-level BPE. The ids are the ranks of tiktoken.model and then 256 special ones.
// Immutable: any number of threads may call it at once.
class Tokenizer {
 public:
  enum class Mode {
    kOrdinary,  // Never gives a special id: "<|open|>" is just characters.
    kSpecial,   // A special token's name becomes its id. Only for text that may write markers.
  };

  // Whether `folder` is meant to have a tokenizer: it holds tiktoken.model.
  static bool Present(Storage& storage, const std::filesystem::path& folder);
  // Reads tiktoken.model and tokenizer_config.json. A missing or damaged one throws kCheckpoint.
  static Tokenizer Load(Storage& storage, const std::filesystem::path& folder);
  // The same from the two files' contents. `folder` only appears in errors.
  static Tokenizer FromContents(std::string_view model, std::string_view config,
                                const std::filesystem::path& folder = {});

  Tokenizer(Tokenizer&&) = default;
  Tokenizer& operator=(Tokenizer&&) = default;

  // Adds no BOS. Invalid UTF-8 is read as U+FFFD.
  std::vector<TokenId> Encode(std::string_view text, Mode mode = Mode::kOrdinary) const;

  // A token's bytes, which may be part of a character; a special token's name; nothing for an id
  // outside [0, size()). Valid until the tokenizer is moved or destroyed.
  std::string_view Bytes(TokenId id) const;
  // The tokens' bytes as valid UTF-8. To stream, give Bytes() to a Utf8Decoder.
  std::string Decode(std::span<const TokenId> ids) const;

  TokenId size() const { return ordinary_.size() + special_.size(); }
  bool IsSpecial(TokenId id) const { return id >= ordinary_.size() && id < size(); }
  std::optional<TokenId> FindSpecial(std::string_view name) const;

 private:
  struct SpecialMatch {
    size_t offset;
    TokenId id;
  };

  Tokenizer(TokenTable ordinary, TokenTable special);

  // The first name of a special token in `text`; the longest, if several start there.
  std::optional<SpecialMatch> NextSpecial(std::string_view text) const;

  TokenTable ordinary_;
  TokenTable special_;                // Numbered from 0, not from ordinary_.size().
  std::bitset<256> name_initials_;    // The bytes that start a special name.
  std::vector<size_t> name_lengths_;  // Their distinct lengths, longest first.
};

}  // namespace sluice
