#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace sluice::batch {

// The tokens of answers that were under way when a batch was stopped. The next run offers them as
// drafts, so they save time if they still hold, and change nothing if not. Trouble with the file
// costs only that time.
class Unfinished {
 public:
  static uint64_t Key(const std::string& entry_key, size_t reply);

  // With an empty path it keeps nothing.
  explicit Unfinished(std::filesystem::path path);

  std::vector<TokenId> Continuation(uint64_t key, std::span<const TokenId> answer) const;
  void Note(uint64_t key, const std::vector<TokenId>& answer);
  void Forget(uint64_t key) { answers_.erase(key); }
  void Clear() { answers_.clear(); }
  // Removes the file if there is nothing to keep.
  void Save() const;

 private:
  std::filesystem::path path_;
  std::map<uint64_t, std::vector<TokenId>> answers_;
};

}  // namespace sluice::batch
