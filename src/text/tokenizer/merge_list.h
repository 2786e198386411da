// Byte-pair encoding by the list of merges in a tokenizer.json. The pair that is listed earliest is
// joined first, and of equal pairs the leftmost.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace sluice {

class MergeList {
 public:
  void Add(TokenId left, TokenId right, TokenId joined);
  // Merges the ids from index `first` on, in place. Any number of threads may call it at once.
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
