#pragma once

#include <bitset>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "text/tokenizer/token_table.h"

namespace sluice {

// Tokens that are found in a text by their names, before anything else is done to it.
class SpecialNames {
 public:
  struct Match {
    size_t offset;
    size_t length;
    TokenId id;
  };

  explicit SpecialNames(size_t capacity) : names_(capacity) {}

  // The name is not empty. False if it is taken.
  bool Add(std::string_view name, TokenId id);
  std::optional<TokenId> Find(std::string_view name) const;
  // The first in `text`; the longest, if several start there.
  std::optional<Match> Next(std::string_view text) const;

 private:
  TokenTable names_;
  std::vector<TokenId> ids_;
  std::bitset<256> initials_;
  std::set<size_t, std::greater<>> lengths_;
};

}  // namespace sluice
