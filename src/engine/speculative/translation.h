#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace sluice {

// A proposed token, and the chance that it is right if those before it are.
struct Proposal {
  TokenId token;
  float confidence;
};

// Between the tokens of a model and of its drafter, through their text.
class Translation {
 public:
  // Throws kCheckpoint unless both have a tokenizer, or neither has and they are of one size.
  Translation(Storage& storage, const std::filesystem::path& target,
              const std::filesystem::path& drafter, bool same_size);

  // The ids mean the same in both.
  bool identical() const { return !target_; }
  std::vector<TokenId> ToDrafter(std::span<const TokenId> text) const;
  // With `goes_on`, the last is left out, since the target's token there may be longer.
  std::vector<Proposal> ToTarget(std::span<const Proposal> guesses, bool goes_on) const;
  // Whether nothing after this token of the drafter's would be of use.
  bool Ends(TokenId token) const { return drafter_ && drafter_->IsSpecial(token); }

 private:
  std::optional<Tokenizer> target_, drafter_;
};

}  // namespace sluice
