#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/engine.h"
#include "engine/placed_image.h"
#include "engine/prefix_cache/prefix_cache.h"
#include "engine/scheduler/held_memory.h"

namespace sluice {

// A scheduler's part of the memory budget. Texts and passes come first, then saved prefixes, and
// the store has the rest.
class SequenceMemory {
 public:
  explicit SequenceMemory(Engine& engine);

  StateMemory& states() { return states_; }
  PrefixCache& prefixes() { return prefix_cache_; }
  // The sum of what requests hold beside their sequences. It comes before everything else.
  const HeldMemory::Total& held() const { return held_; }

  // What these hold together. Null ones are skipped.
  MemorySize SizeOf(std::span<const Sequence* const> sequences) const;
  // Of a pass, without its texts' states.
  MemorySize PassSize(size_t rows) const;

  // What encoding those that lie between two positions takes, beside the pass.
  MemorySize ImagesSize(std::span<const PlacedImage> images, size_t from, size_t to) const;

  // Whether so much would fit beside the passes under way, once no prefix is kept.
  bool Fits(const MemorySize& size) const { return (size + Unavailable()).Within(claim_.room()); }
  // And leave a quarter for growth, and for weights.
  bool FitsEasily(const MemorySize& size) const;
  // Whether a sequence of `positions` tokens and `answer_bytes` more would fit if nothing else ran.
  bool CouldHold(size_t positions, uint64_t answer_bytes) const {
    return (SizeAlone(positions) + MemorySize{answer_bytes}).Within(claim_.room());
  }
  // Throws kMemory, with the numbers, if not.
  void Require(size_t positions, std::span<const PlacedImage> images = {},
               uint64_t answer_bytes = 0) const;

  // Before a pass of so many rows, which will allocate `more`.
  void Prepare(const MemorySize& more, size_t rows, bool decoding);
  void BeginPass(const MemorySize& size) { others_ = others_ + size; }
  void EndPass(const MemorySize& size) { others_ = others_ - size; }

  // These make room as they go, and give nothing if there is none.
  std::unique_ptr<Sequence> NewSequence();
  std::unique_ptr<Sequence> TextFrom(Snapshot snapshot);
  std::optional<Snapshot> Copy(const Sequence& sequence);
  std::optional<Snapshot> Fetch(std::span<const TokenId> tokens, const CacheScope& scope,
                                bool with_logits);
  // Keeps it as a prefix, if it is not one yet.
  void Insert(Sequence sequence, const CacheScope& scope, StateBlockPtr logits = nullptr);

 private:
  MemorySize Unavailable() const { return others_ + MemorySize{held_->load()}; }
  MemorySize SizeAlone(size_t positions) const;
  MemorySize HostSize(size_t blocks) const;
  // What must be claimed for `more`, after letting go of prefixes for it.
  MemorySize Clear(const MemorySize& more);
  // Unlike Prepare, it gives nothing back to the store.
  bool Grow(const MemorySize& more);

  Engine& engine_;
  const StateShape& shape_;
  const MemorySize sampling_;
  MemorySize others_;  // That, and the passes.
  const HeldMemory::Total held_ = std::make_shared<HeldMemory::Total::element_type>(0);
  MemoryBudget::Claim claim_;
  size_t rows_ = 1;
  std::deque<MemorySize> recent_;  // The needs of decode passes.
  StateMemory states_;
  PrefixCache prefix_cache_;
};

}  // namespace sluice
