#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace sluice {

// Byte-pair encoding by a list of pairs: the earliest listed is joined first, and of equals the
// leftmost.
class MergeList {
 public:
  void Add(TokenId left, TokenId right, TokenId joined);
  // In place, for the ids from `first` on.
  void Apply(std::vector<TokenId>& ids, size_t first) const;

 private:
  struct Rule {
    uint32_t rank;
    TokenId joined;
  };

  const Rule* Find(TokenId left, TokenId right) const;

  std::unordered_map<uint64_t, Rule> rules_;
  uint32_t added_ = 0;
};

}  // namespace sluice
