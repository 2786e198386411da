// Finds special tokens in a text by their names, which happens before the text is split or merged.
#pragma once

#include <bitset>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "text/tokenizer/token_table.h"

namespace sluice {

class SpecialNames {
 public:
  struct Match {
    size_t offset;
    size_t length;
    TokenId id;
  };

  explicit SpecialNames(size_t capacity) : names_(capacity) {}

  // Adds a token whose `name` is not empty. Returns false if the name is taken.
  bool Add(std::string_view name, TokenId id);
  std::optional<TokenId> Find(std::string_view name) const;
  // Returns the first name in `text`, and the longest if several start there.
  std::optional<Match> Next(std::string_view text) const;

 private:
  TokenTable names_;
  std::vector<TokenId> ids_;
  std::bitset<256> initials_;
  std::set<size_t, std::greater<>> lengths_;
};

}  // namespace sluice
