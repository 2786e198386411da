// A draft model for speculative decoding: an ordinary small model, held in memory, that continues a
// sequence for a few tokens. It may have another tokenizer than the target model.
#pragma once

#include <list>

#include "engine/cache_scope.h"
#include "engine/runtime.h"
#include "engine/speculative/translation.h"
#include "model/pass.h"

namespace sluice {

// Engine owns it, and only the engine's thread may use it.
class SmallDrafter {
 public:
  static constexpr size_t kMaxTokens = 8;           // The most tokens in one proposal.
  static constexpr size_t kMaxSequences = 2;        // It keeps the KV caches of this many.
  static constexpr size_t kMaxCatchUpTokens = 256;  // The most that one CatchUp computes.

  // Samples as the target would. It is used only if both models have the same token ids.
  using Chooser = std::function<TokenId(std::span<float> logits)>;

  // Checks the files, and reads no matrix yet. `backend` must outlive it. Throws Error.
  SmallDrafter(const std::filesystem::path& folder, const Checkpoint& target,
               const EngineOptions& options, Backend& backend);

  uint64_t weight_bytes() const;
  // The memory that it may take later, beside what Load has read.
  MemorySize working_size() const;
  void Load(Place place);

  // Brings the KV cache of the sequence that `key` names closer to the end of `tokens`, which are
  // the target's. Returns true once it is there. A new key takes the least recently used cache.
  bool CatchUp(const void* key, const CacheScope& scope, std::span<const TokenId> tokens);
  // Continues the sequence of the last CatchUp, and stops early where the model is unsure. It
  // proposes nothing if that call returned false.
  std::vector<Proposal> Propose(const Chooser& choose);
  // The rows that the model has computed since it was opened.
  size_t rows_computed() const { return rows_computed_; }

 private:
  struct Slot {
    const void* key;
    Sequence sequence;
    CacheScope scope;
  };

  // Appends `tokens` to the first slot. Returns the logits after the last one, if they are wanted.
  std::vector<float> Advance(std::span<const TokenId> tokens, bool wants_logits);

  std::unique_ptr<CheckedModel> files_;
  const Checkpoint& checkpoint_;
  Translation translation_;
  Backend& backend_;
  Store store_;
  Model model_;
  StateMemory states_;
  std::list<Slot> slots_;        // The most recently used comes first.
  std::optional<TokenId> next_;  // The first slot's last token, if only that is not computed.
  size_t rows_computed_ = 0;
};

}  // namespace sluice
