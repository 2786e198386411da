// The interface behind Tokenizer, with one implementation for each format of tokenizer files.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace sluice {

// Tokenizer's methods of the same names say what these methods mean.
class TokenScheme {
 public:
  virtual ~TokenScheme() = default;

  virtual TokenId size() const = 0;
  // `text` must be valid UTF-8.
  virtual std::vector<TokenId> Encode(std::string_view text, bool with_specials) const = 0;
  // For Bytes and IsSpecial, `id` must be in [0, size()).
  virtual std::string_view Bytes(TokenId id) const = 0;
  virtual bool IsSpecial(TokenId id) const = 0;
  virtual std::optional<TokenId> FindSpecial(std::string_view name) const = 0;
  // Returns the BOS token, if the model wants one at the start of a prompt.
  virtual std::optional<TokenId> first_token() const { return std::nullopt; }
};

inline constexpr std::string_view kTiktokenFile = "tiktoken.model";
inline constexpr std::string_view kTokenizerJsonFile = "tokenizer.json";
inline constexpr std::string_view kTokenizerConfigFile = "tokenizer_config.json";

// These two functions build a scheme from the contents of its files. Both throw kCheckpoint, and
// use `folder` only in that message.
std::unique_ptr<TokenScheme> TiktokenScheme(std::string_view model, std::string_view config,
                                            const std::filesystem::path& folder);
std::unique_ptr<TokenScheme> JsonScheme(std::string_view json, const std::filesystem::path& folder);

}  // namespace sluice
