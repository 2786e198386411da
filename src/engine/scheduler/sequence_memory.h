// A scheduler's part of the memory budget. Sequences, with their KV caches, and passes come first.
// The prefix cache is evicted to make room for them, and the weight store has what is left.
#pragma once

#include <deque>

#include "engine/memory_planner.h"
#include "engine/model_runner.h"
#include "engine/placed_image.h"
#include "engine/prefix_cache/prefix_cache.h"
#include "engine/scheduler/held_memory.h"

namespace sluice {

// Only the engine's thread may use it. No method waits for the prefix cache's reads and writes. So
// if PrefixCache::busy() was true before a call found no room, the same call may succeed later.
class SequenceMemory {
 public:
  // All four arguments must outlive it.
  SequenceMemory(const ModelRunner& runner, MemoryPlanner& planner, StateMemory& states,
                 PrefixCache& prefixes)
      : runner_(runner), planner_(planner), states_(states), prefixes_(prefixes) {}

  StateMemory& states() { return states_; }
  // The sum of what requests hold beside their sequences. It comes before everything else.
  const HeldMemory::Total& held() const { return held_; }

  // The state of one sequence of `positions` tokens.
  MemorySize SequenceSize(size_t positions) const { return shape_.Size(backend_, positions); }
  MemorySize BlocksSize(size_t blocks) const { return shape_.BlockSize(backend_) * blocks; }
  // What `sequences` hold together, with shared KV blocks counted once. Null ones are skipped.
  MemorySize SizeOf(std::span<const Sequence* const> sequences) const;
  // What `snapshot` and a sequence that is restored from it hold together. If it is `shared` with
  // a sequence that is already counted, only the parts that each sequence must copy count.
  MemorySize SizeOf(const Snapshot& snapshot, bool shared) const;
  // What a pass of `rows` allocates, without the states of its sequences.
  MemorySize PassSize(size_t rows) const;
  // What a pass needs in addition to encode the `images` between positions `from` and `to`.
  MemorySize ImagesSize(std::span<const PlacedImage> images, size_t from, size_t to) const;

  // Whether `size` would fit beside the passes under way, if the prefix cache were empty.
  bool Fits(const MemorySize& size) const { return (size + Unavailable()).Within(claim_.room()); }
  // Whether `size` would fit and leave a quarter of the room for growth and for weights.
  bool FitsEasily(const MemorySize& size) const;
  // Whether a sequence of `positions` tokens and `answer_bytes` more would fit if nothing else ran.
  bool CouldHold(size_t positions, uint64_t answer_bytes) const {
    return (SizeAlone(positions) + MemorySize{answer_bytes}).Within(claim_.room());
  }
  // Throws kMemory, with the numbers, unless such a sequence would fit with its `images`.
  void Require(size_t positions, std::span<const PlacedImage> images = {},
               uint64_t answer_bytes = 0) const;

  // Evicts prefixes to make room for `more`. Returns true if there is too little room for now,
  // while reads or writes of prefix files hold memory.
  bool MustWait(const MemorySize& more);
  // Resizes the claim, and the weight store, for a pass of `rows` that will allocate `more`.
  // Returns false, and leaves the claim alone, if MustWait(more). Throws kMemory.
  bool Prepare(const MemorySize& more, size_t rows, bool decoding);
  void BeginPass(const MemorySize& size) { reserved_ = reserved_ + size; }
  void EndPass(const MemorySize& size) { reserved_ = reserved_ - size; }

  // The methods below claim the memory that they allocate. If there is no room, they return null
  // or false and leave their arguments as they were.
  std::unique_ptr<Sequence> NewSequence();
  // Moves from `snapshot`, and takes over its blocks without a copy if nothing else holds them.
  std::unique_ptr<Sequence> Restore(Snapshot& snapshot);
  std::optional<Snapshot> Copy(const Sequence& sequence);
  // Returns what PrefixCache::Get does. The memory is claimed before a read starts.
  std::optional<CachedPrefix> Fetch(std::span<const TokenId> tokens, const CacheScope& scope,
                                    bool with_logits);
  // Moves `sequence` from a discrete GPU's memory into the host's, unless that would be tight
  // beside the `held` size of all sequences. Weights then take its place on the GPU, but SizeOf
  // still counts that place, so that no other sequence does.
  void SwapOut(Sequence& sequence, const MemorySize& held);
  bool SwapIn(Sequence& sequence);
  // Moves `sequence` into the prefix cache, unless that has it already or is switched off.
  bool Insert(Sequence& sequence, const CacheScope& scope, PrefixRole role,
              const StateBlockPtr& logits);

 private:
  MemorySize Unavailable() const { return reserved_ + MemorySize{held_->load()}; }
  MemorySize SizeAlone(size_t positions) const;
  // Evicts prefixes until `more` fits, if it can. Returns the size that the claim then needs.
  MemorySize EvictFor(const MemorySize& more);
  // Grows the claim for `more` if there is room. Unlike Prepare, it never shrinks the claim.
  bool Grow(const MemorySize& more);

  const ModelRunner& runner_;
  MemoryPlanner& planner_;
  StateMemory& states_;
  PrefixCache& prefixes_;
  const Backend& backend_ = states_.backend();
  const StateShape& shape_ = states_.shape();
  const MemorySize logits_ = {StateMemory::HostBytes(runner_.model().vocabulary)};
  const MemorySize sampling_ = {runner_.model().vocabulary * (2 * sizeof(float) + sizeof(double))};
  // Memory for sampling and for the passes under way, which sequences cannot use.
  MemorySize reserved_ = sampling_;
  const HeldMemory::Total held_ = std::make_shared<HeldMemory::Total::element_type>(0);
  MemoryBudget::Claim claim_{planner_.budget()};
  size_t rows_ = 1;                // The rows of the pass that Prepare was last called for.
  std::deque<MemorySize> recent_;  // The claims that the latest decode passes needed.
};

}  // namespace sluice
