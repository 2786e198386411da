// Constrained decoding: masks the logits of the tokens that a grammar does not allow next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "text/chat/chat_format.h"
#include "text/grammar/matcher.h"

namespace sluice {

// A tokenizer's ordinary tokens in the order of their bytes, so that a prefix which neighbours
// share is matched once. It is immutable, and the tokenizer must outlive it.
class SortedTokens {
 public:
  struct Entry {
    TokenId id;
    uint32_t shared_bytes;  // The length of the prefix that it shares with the entry before.
  };

  SortedTokens(const Tokenizer& tokenizer, const ControlTokens& control);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const ControlTokens& control() const { return control_; }
  std::span<const Entry> entries() const { return entries_; }

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
  std::vector<Entry> entries_;
};

// Holds one answer to a grammar. Text that the grammar forces gets the tokenizer's own tokens, so
// they are known ahead. After the end token, every token is allowed. One thread at a time may use
// it.
class TokenFilter {
 public:
  // With `thinking_budget`, a closing tag comes after so many tokens at the latest.
  TokenFilter(const SortedTokens& tokens, std::shared_ptr<const Grammar> grammar,
              std::optional<size_t> thinking_budget = std::nullopt);

  // Sets the logits of tokens that may not come next to minus infinity, and throws kInput if none
  // may. This and Push also throw as Matcher::Next does.
  void Restrict(std::span<float> logits);
  // Advances by `id`, which must be a token that Restrict allowed.
  void Push(TokenId id);
  // Returns the tokens that must come next.
  const std::deque<TokenId>& forced() const { return forced_; }
  size_t max_bytes() const { return matcher_.max_bytes(); }

 private:
  void AllowOrdinaryTokens(std::vector<bool>& allowed);
  void FindForced();
  std::optional<Symbol> SymbolOf(TokenId id) const;
  TokenId TokenOf(Symbol symbol) const;

  const SortedTokens& tokens_;
  std::shared_ptr<const Grammar> grammar_;
  Matcher matcher_;
  Matcher::State state_;
  bool finished_ = false;  // Whether the end token has come.
  std::optional<size_t> thinking_left_;
  std::deque<TokenId> forced_;
};

}  // namespace sluice
