#include "engine/speculative/translation.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace sluice {
namespace {

bool SameTokens(const Tokenizer& a, const Tokenizer& b) {
  for (TokenId id = 0; id < std::max(a.size(), b.size()); ++id) {
    if (a.Bytes(id) != b.Bytes(id)) return false;
  }
  return true;
}

}  // namespace

Translation::Translation(Storage& storage, const std::filesystem::path& target,
                         const std::filesystem::path& drafter, bool same_size) {
  if (same_size && !Tokenizer::Present(storage, target) && !Tokenizer::Present(storage, drafter))
    return;
  Tokenizer targets = Tokenizer::Load(storage, target),
            drafters = Tokenizer::Load(storage, drafter);
  if (same_size && SameTokens(targets, drafters)) return;
  target_ = std::move(targets);
  drafter_ = std::move(drafters);
}

// A marker that the drafter lacks reads best as a line's end.
std::vector<TokenId> Translation::ToDrafter(std::span<const TokenId> text) const {
  if (identical()) return {text.begin(), text.end()};
  std::string bytes;
  for (const TokenId id : text) {
    const std::string_view own = target_->Bytes(id);
    bytes += target_->IsSpecial(id) && !drafter_->FindSpecial(own) ? "\n" : own;
  }
  return drafter_->EncodePrompt(bytes);
}

std::vector<Proposal> Translation::ToTarget(std::span<const Proposal> guesses, bool goes_on) const {
  if (identical()) return {guesses.begin(), guesses.end()};
  std::string bytes;
  std::vector<float> chances;  // For each byte; a token's stands at its first.
  for (const auto& [token, confidence] : guesses) {
    if (Ends(token)) break;
    chances.push_back(confidence);
    bytes += drafter_->Bytes(token);
    chances.resize(bytes.size(), 1);
  }
  bytes.resize(ValidUtf8Prefix(bytes));
  std::vector<Proposal> result;
  size_t at = 0;
  for (const TokenId id : target_->Encode(bytes)) {
    Proposal& guess = result.emplace_back(Proposal{id, 1});
    for (const size_t end = std::min(at + target_->Bytes(id).size(), bytes.size()); at < end; ++at)
      guess.confidence *= chances[at];
  }
  if (goes_on && result.size() > 1) result.pop_back();
  return result;
}

}  // namespace sluice
