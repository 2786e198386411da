#include "engine/generation/text_processor.h"

#include <algorithm>

#include "base/error.h"

namespace sluice::api {

TextProcessor::TextProcessor(std::filesystem::path folder, size_t vocabulary,
                             std::vector<TokenId> end_tokens, std::string chat_format)
    : folder_(std::move(folder)),
      vocabulary_(vocabulary),
      end_tokens_(std::move(end_tokens)),
      chat_format_(std::move(chat_format)) {
  if (!Tokenizer::Present(SystemStorage(), folder_)) return;
  const Tokenizer& loaded = tokenizer_.emplace(Tokenizer::Load(SystemStorage(), folder_));
  if (static_cast<size_t>(loaded.size()) > vocabulary_) {
    Fail(ErrorKind::kCheckpoint,
         "the tokenizer in {} has {} ids, but the model only {}. Use the model's own "
         "tokenizer.",
         folder_.string(), loaded.size(), vocabulary_);
  }
  format_ = ChatFormat::Of(loaded, chat_format_);
  if (format_) std::ranges::copy(format_->stop_tokens(), std::back_inserter(end_tokens_));
}

TextProcessor::TextProcessor(const Checkpoint& checkpoint)
    : TextProcessor(checkpoint.folder, checkpoint.config.vocabulary, checkpoint.config.end_tokens,
                    checkpoint.chat_format) {
  vision_support_ = checkpoint.vision_support;
  max_positions_ = checkpoint.max_positions;
}

const Tokenizer& TextProcessor::tokenizer() const {
  if (tokenizer_) return *tokenizer_;
  Fail(ErrorKind::kCheckpoint,
       "{} has no tiktoken.model or tokenizer.json, so it cannot read text. If the model was "
       "published with one, add it and "
       "tokenizer_config.json; or give token ids, as `sluice run` takes them with --ids.",
       folder_.string());
}

const ChatFormat& TextProcessor::format() const {
  if (!format_) ChatFormat::Require(tokenizer(), chat_format_);
  return *format_;
}

const SortedTokens& TextProcessor::sorted() const {
  const Tokenizer& tokens = tokenizer();
  if (end_tokens_.empty())
    Fail(ErrorKind::kCheckpoint, "{} names no end token, so no JSON could end.", folder_.string());
  const ControlTokens plain(kNoToken, kNoToken, kNoToken, end_tokens_.front());
  std::call_once(sorting_, [&] { sorted_.emplace(tokens, format_ ? format_->control() : plain); });
  return *sorted_;
}

}  // namespace sluice::api
