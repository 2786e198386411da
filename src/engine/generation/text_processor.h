// A model's tokenizer, chat format and image settings: all that is needed to go between text and
// tokens.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "text/chat/chat_format.h"
#include "text/grammar/token_filter.h"
#include "text/tokenizer/tokenizer.h"

namespace sluice::api {

// Any number of threads may call it at once.
class TextProcessor {
 public:
  // Throws kCheckpoint if the tokenizer is damaged, or has ids that the model lacks.
  // `chat_format` names the format; if it is empty, the chat template decides.
  TextProcessor(std::filesystem::path folder, size_t vocabulary, std::vector<TokenId> end_tokens,
                std::string chat_format = "");
  explicit TextProcessor(const Checkpoint& checkpoint);

  // A model without a tokenizer can still continue token ids.
  bool has_tokenizer() const { return tokenizer_.has_value(); }
  bool has_format() const { return format_ != nullptr; }
  // Each of these three throws kCheckpoint if the model lacks what it needs. sorted() is the
  // vocabulary as grammars search it, and is built at the first call.
  const Tokenizer& tokenizer() const;
  const ChatFormat& format() const;
  const SortedTokens& sorted() const;

  // Returns an empty string if the model has no tokenizer.
  std::string TextOf(std::span<const TokenId> ids) const {
    return tokenizer_ ? tokenizer_->Decode(ids) : "";
  }

  const VisionSupport& vision_support() const { return vision_support_; }
  size_t max_positions() const { return max_positions_; }
  size_t vocabulary() const { return vocabulary_; }
  const std::vector<TokenId>& end_tokens() const { return end_tokens_; }

 private:
  std::filesystem::path folder_;
  size_t vocabulary_;
  std::vector<TokenId> end_tokens_;
  std::string chat_format_;
  VisionSupport vision_support_;
  size_t max_positions_ = SIZE_MAX;
  std::optional<Tokenizer> tokenizer_;
  std::unique_ptr<ChatFormat> format_;
  mutable std::once_flag sorting_;
  mutable std::optional<SortedTokens> sorted_;
};

}  // namespace sluice::api
