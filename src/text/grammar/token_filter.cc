#include "text/grammar/token_filter.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/refusal.h"
#include "base/utf8.h"

namespace sluice {
namespace {

constexpr size_t kMaxForcedSymbols = 512;

}  // namespace

SortedTokens::SortedTokens(const Tokenizer& tokenizer, const ControlTokens& control)
    : tokenizer_(tokenizer), control_(control) {
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    if (!tokenizer.IsSpecial(id) && !tokenizer.Bytes(id).empty()) entries_.push_back({id, 0});
  }
  std::ranges::sort(entries_, {}, [&](const Entry& entry) { return tokenizer.Bytes(entry.id); });
  std::string_view before;
  for (Entry& entry : entries_) {
    const std::string_view bytes = tokenizer.Bytes(entry.id);
    entry.shared_bytes = std::ranges::mismatch(bytes, before).in1 - bytes.begin();
    before = bytes;
  }
}

TokenFilter::TokenFilter(const SortedTokens& tokens, std::shared_ptr<const Grammar> grammar,
                         std::optional<size_t> thinking_budget)
    : tokens_(tokens),
      grammar_(std::move(grammar)),
      matcher_(*grammar_),
      state_(matcher_.start()),
      thinking_left_(thinking_budget) {
  FindForced();
}

TokenId TokenFilter::TokenOf(Symbol symbol) const {
  const ControlTokens& control = tokens_.control();
  const TokenId ids[] = {control.open, control.close, control.separator, control.end_of_message};
  return ids[symbol - kOpenSymbol];
}

std::optional<Symbol> TokenFilter::SymbolOf(TokenId id) const {
  for (Symbol symbol = kOpenSymbol; symbol < kEndSymbol; ++symbol) {
    if (id == TokenOf(symbol)) return symbol;
  }
  return tokens_.control().IsStop(id) ? std::optional(kEndSymbol) : std::nullopt;
}

void TokenFilter::AllowOrdinaryTokens(std::vector<bool>& allowed) {
  // After these first two come the approximate states after each byte of the previous token.
  std::vector<Matcher::State> path = {state_, matcher_.Approximate(state_)};
  constexpr size_t kFirst = 2;
  for (const auto [id, shared_bytes] : tokens_.entries()) {
    if (kFirst + shared_bytes > path.size()) continue;
    path.resize(kFirst + shared_bytes);
    const std::string_view bytes = tokens_.tokenizer().Bytes(id);
    while (path.size() < kFirst + bytes.size()) {
      const Matcher::State next =
          matcher_.Next(path.back(), static_cast<uint8_t>(bytes[path.size() - kFirst]));
      if (next == Matcher::kDead) break;
      path.push_back(next);
    }
    allowed[id] = path.back() == Matcher::kUndecided
                      ? matcher_.Next(path.front(), bytes) != Matcher::kDead
                      : path.size() == kFirst + bytes.size();
    matcher_.Trim(path);
  }
  state_ = path.front();
}

void TokenFilter::Restrict(std::span<float> logits) {
  if (finished_) return;
  std::vector<bool> allowed(logits.size());
  if (!forced_.empty()) {
    allowed[forced_.front()] = true;
  } else {
    AllowOrdinaryTokens(allowed);
    const auto goes = [&](Symbol symbol) {
      return matcher_.Next(state_, symbol) != Matcher::kDead;
    };
    for (Symbol symbol = kOpenSymbol; symbol <= kEndSymbol; ++symbol) {
      if (TokenOf(symbol) != kNoToken) allowed[TokenOf(symbol)] = goes(symbol);
    }
    allowed[tokens_.control().end_of_sequence] = goes(kEndSymbol);
  }
  if (std::find(allowed.begin(), allowed.end(), true) == allowed.end()) {
    RefuseInput(
        "no token can continue the answer within its schema. If the schema asks for more distinct "
        "items or keys than there are, lower minItems or minProperties.");
  }
  for (size_t id = 0; id < logits.size(); ++id) {
    if (!allowed[id]) logits[id] = -INFINITY;
  }
}

void TokenFilter::Push(TokenId id) {
  const std::optional<Symbol> symbol = SymbolOf(id);
  finished_ |= symbol == kEndSymbol;
  if (finished_) return forced_.clear();
  if (symbol) {
    state_ = matcher_.Next(state_, *symbol);
    thinking_left_.reset();
  } else {
    state_ = matcher_.Next(state_, tokens_.tokenizer().Bytes(id));
    if (thinking_left_ > size_t{0}) --*thinking_left_;
  }
  matcher_.Trim({&state_, 1});
  if (!forced_.empty()) forced_.pop_front();
  if (forced_.empty()) FindForced();
}

void TokenFilter::FindForced() {
  std::string text;
  // The last token before a choice is not forced, since a longer token may cover some of what
  // follows.
  const auto encode = [&](bool before_choice) {
    std::vector<TokenId> ids =
        tokens_.tokenizer().Encode(std::string_view(text).substr(0, ValidUtf8Prefix(text)));
    const bool whole = !before_choice && IsValidUtf8(text);
    if (!whole && !ids.empty()) ids.pop_back();
    forced_.insert(forced_.end(), ids.begin(), ids.end());
    text.clear();
    return whole;
  };
  Matcher::State state = state_;
  std::optional<Symbol> symbol = thinking_left_ == size_t{0} ? kCloseSymbol : matcher_.Only(state);
  for (size_t count = 0; symbol && count < kMaxForcedSymbols; ++count) {
    if (*symbol < kOpenSymbol) {
      text += static_cast<char>(*symbol);
    } else {
      if (!encode(/*before_choice=*/false)) return;
      forced_.push_back(TokenOf(*symbol));
      if (*symbol == kEndSymbol) return;
    }
    symbol = matcher_.Only(state = matcher_.Next(state, *symbol));
  }
  encode(/*before_choice=*/true);
}

}  // namespace sluice
