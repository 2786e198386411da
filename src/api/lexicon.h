#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "grammar/token_filter.h"
#include "text/chat_format.h"
#include "text/tokenizer.h"

namespace sluice::api {

// What a model's tokens mean. Any number of threads may call it at once.
class Lexicon {
 public:
  // Throws kCheckpoint if the tokenizer is damaged, or has ids that the model lacks.
  // `chat_format` names the format; if it is empty, the chat template decides.
  Lexicon(std::filesystem::path folder, size_t vocabulary, std::vector<TokenId> end_tokens,
          std::string chat_format = "");
  explicit Lexicon(const Checkpoint& checkpoint);

  // A model without one can still continue token ids.
  bool has_tokenizer() const { return tokenizer_.has_value(); }
  bool has_format() const { return format_ != nullptr; }
  // These three throw kCheckpoint if there is none.
  const Tokenizer& tokenizer() const;
  const ChatFormat& format() const;
  const SortedTokens& sorted() const;

  // Empty if there is none.
  std::string TextOf(std::span<const TokenId> ids) const {
    return tokenizer_ ? tokenizer_->Decode(ids) : "";
  }

  const Sight& sight() const { return sight_; }
  size_t max_positions() const { return max_positions_; }
  size_t vocabulary() const { return vocabulary_; }
  const std::vector<TokenId>& end_tokens() const { return end_tokens_; }

 private:
  std::filesystem::path folder_;
  size_t vocabulary_;
  std::vector<TokenId> end_tokens_;
  std::string chat_format_;
  Sight sight_;
  size_t max_positions_ = SIZE_MAX;
  std::optional<Tokenizer> tokenizer_;
  std::unique_ptr<ChatFormat> format_;
  mutable std::once_flag sorting_;
  mutable std::optional<SortedTokens> sorted_;
};

}  // namespace sluice::api
