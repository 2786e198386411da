#include "api/lexicon.h"

#include "base/error.h"
#include "text/chat_encoder.h"

namespace sluice::api {

Lexicon::Lexicon(std::filesystem::path folder, size_t vocabulary, std::vector<TokenId> end_tokens)
    : folder_(std::move(folder)), vocabulary_(vocabulary), end_tokens_(std::move(end_tokens)) {
  if (!Tokenizer::Present(SystemStorage(), folder_)) return;
  const Tokenizer& loaded = tokenizer_.emplace(Tokenizer::Load(SystemStorage(), folder_));
  if (static_cast<size_t>(loaded.size()) > vocabulary_) {
    Fail(ErrorKind::kCheckpoint,
         "the tokenizer in {} has {} ids, but the model only {}. Use the model's own "
         "tiktoken.model.",
         folder_.string(), loaded.size(), vocabulary_);
  }
  for (const TokenId id : ChatEncoder(loaded).stop_tokens()) end_tokens_.push_back(id);
}

const Tokenizer& Lexicon::tokenizer() const {
  if (tokenizer_) return *tokenizer_;
  Fail(ErrorKind::kCheckpoint,
       "{} has no tiktoken.model, so it cannot read text. Download that file and "
       "tokenizer_config.json, or give token ids, as `sluice run` takes them with --ids.",
       folder_.string());
}

const SortedTokens& Lexicon::sorted() const {
  const Tokenizer& tokens = tokenizer();
  std::call_once(sorting_, [&] { sorted_.emplace(tokens); });
  return *sorted_;
}

}  // namespace sluice::api
