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

// A special token that the drafter lacks becomes a newline, which is the closest in meaning.
std::vector<TokenId> Translation::ToDrafter(std::span<const TokenId> tokens) const {
  if (identical()) return {tokens.begin(), tokens.end()};
  std::string bytes;
  for (const TokenId id : tokens) {
    const std::string_view own = target_->Bytes(id);
    bytes += target_->IsSpecial(id) && !drafter_->FindSpecial(own) ? "\n" : own;
  }
  return drafter_->EncodePrompt(bytes);
}

std::vector<Proposal> Translation::ToTarget(std::span<const Proposal> proposals,
                                            bool goes_on) const {
  if (identical()) return {proposals.begin(), proposals.end()};
  std::string bytes;
  std::vector<float> chances;  // One for each byte. A token's chance is at its first byte.
  for (const auto& [token, confidence] : proposals) {
    if (Ends(token)) break;
    chances.push_back(confidence);
    bytes += drafter_->Bytes(token);
    chances.resize(bytes.size(), 1);
  }
  bytes.resize(ValidUtf8Prefix(bytes));
  std::vector<Proposal> result;
  size_t at = 0;
  for (const TokenId id : target_->Encode(bytes)) {
    Proposal& proposal = result.emplace_back(Proposal{id, 1});
    for (const size_t end = std::min(at + target_->Bytes(id).size(), bytes.size()); at < end; ++at)
      proposal.confidence *= chances[at];
  }
  if (goes_on && result.size() > 1) result.pop_back();
  return result;
}

}  // namespace sluice
