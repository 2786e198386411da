#pragma once

#include <functional>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache_scope.h"
#include "engine/options.h"
#include "engine/speculative/translation.h"
#include "model/checkpoint/checkpoint.h"
#include "model/pass.h"

namespace sluice {

class CheckedModel;

// An ordinary small model, held in memory, that writes on for a few tokens from the end of a text.
class SmallDrafter {
 public:
  static constexpr size_t kMaxTokens = 8;
  static constexpr size_t kMaxSequences = 2;  // Whose states it keeps.

  // Draws as the target would, which is of use only if their ids are the same.
  using Chooser = std::function<TokenId(std::span<float> logits)>;

  // Checks the files, and reads no matrix yet. `backend` must outlive it. Throws Error.
  SmallDrafter(const std::filesystem::path& folder, const Checkpoint& target,
               const EngineOptions& options, Backend& backend);
  ~SmallDrafter();

  uint64_t weight_bytes() const;
  // What it may take later, beside what Load has read.
  MemorySize working_size() const;
  void Load(Place place);

  // Brings the state of the text that `key` names up to its last token.
  void CatchUp(const void* key, const CacheScope& scope, std::span<const TokenId> text);
  // For the text of the last CatchUp. It stops early where it is unsure.
  std::vector<Proposal> Propose(const Chooser& choose);

 private:
  struct Text {
    const void* key;
    Sequence sequence;
    CacheScope scope;
  };

  // Returns the logits after the last, if they are wanted.
  std::vector<float> Advance(std::span<const TokenId> tokens, bool wants_logits);

  std::unique_ptr<CheckedModel> files_;
  const Checkpoint& checkpoint_;
  Translation translation_;
  Backend& backend_;
  Store store_;
  Model model_;
  StateMemory states_;
  std::list<Text> sequences_;    // The latest first.
  std::optional<TokenId> next_;  // Of that one.
};

}  // namespace sluice
