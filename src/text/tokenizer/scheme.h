#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace sluice {

// One way of cutting text into tokens. Tokenizer says what the functions mean.
class TokenScheme {
 public:
  virtual ~TokenScheme() = default;

  virtual TokenId size() const = 0;
  // The text is valid UTF-8.
  virtual std::vector<TokenId> Encode(std::string_view text, bool with_specials) const = 0;
  // The id is in [0, size()).
  virtual std::string_view Bytes(TokenId id) const = 0;
  virtual bool IsSpecial(TokenId id) const = 0;
  virtual std::optional<TokenId> FindSpecial(std::string_view name) const = 0;
  virtual std::optional<TokenId> first_token() const { return std::nullopt; }
};

inline constexpr std::string_view kTiktokenFile = "tiktoken.model";
inline constexpr std::string_view kTokenizerJsonFile = "tokenizer.json";
inline constexpr std::string_view kTokenizerConfigFile = "tokenizer_config.json";

// From the files' contents. Both throw kCheckpoint; `folder` only appears in that.
std::unique_ptr<TokenScheme> TiktokenScheme(std::string_view model, std::string_view config,
                                            const std::filesystem::path& folder);
std::unique_ptr<TokenScheme> JsonScheme(std::string_view json, const std::filesystem::path& folder);

}  // namespace sluice
