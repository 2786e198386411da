// Translates between the token ids of a target model and of its drafter, by way of their text.
#pragma once

#include "text/tokenizer/tokenizer.h"

namespace sluice {

// A proposed token, and the chance that it is right if those before it are.
struct Proposal {
  TokenId token;
  float confidence;
};

class Translation {
 public:
  // `target` and `drafter` are the models' folders. Throws kCheckpoint unless both have a
  // tokenizer, or neither has one and their vocabularies have the `same_size`.
  Translation(Storage& storage, const std::filesystem::path& target,
              const std::filesystem::path& drafter, bool same_size);

  // Whether each id means the same in both models.
  bool identical() const { return !target_; }
  std::vector<TokenId> ToDrafter(std::span<const TokenId> tokens) const;
  // Translates the drafter's `proposals`. `goes_on` says that the drafter would have continued.
  // The last token is then left out, since the target's token there may be longer.
  std::vector<Proposal> ToTarget(std::span<const Proposal> proposals, bool goes_on) const;
  // Whether nothing after this token of the drafter's would be of use.
  bool Ends(TokenId token) const { return drafter_ && drafter_->IsSpecial(token); }

 private:
  std::optional<Tokenizer> target_, drafter_;
};

}  // namespace sluice
