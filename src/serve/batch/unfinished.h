// The tokens of the answers that were under way when a batch was stopped. The next run offers them
// as drafts for speculative decoding, so they save time if they still hold, and change nothing if
// not.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace sluice::batch {

// Errors in reading or writing the file are ignored, since they cost only time.
class Unfinished {
 public:
  static uint64_t Key(const std::string& entry_key, size_t reply);

  // Reads the file at `path`, if there is one. With an empty path, nothing is read or saved.
  explicit Unfinished(std::filesystem::path path);

  // Returns the next few kept tokens, if the kept answer begins with `answer`.
  std::vector<TokenId> Continuation(uint64_t key, std::span<const TokenId> answer) const;
  // Keeps `answer`, unless it is only a beginning of the one that is kept.
  void Note(uint64_t key, const std::vector<TokenId>& answer);
  void Forget(uint64_t key) { answers_.erase(key); }
  void Clear() { answers_.clear(); }
  // Writes the file, or removes it if there is nothing to keep.
  void Save() const;

 private:
  std::filesystem::path path_;
  std::map<uint64_t, std::vector<TokenId>> answers_;
};

}  // namespace sluice::batch
