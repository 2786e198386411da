#include "engine/scheduler/sequence_memory.h"

#include "base/units.h"
#include "engine/scheduler/image_queue.h"

namespace sluice {
namespace {

// The claim covers the largest of this many decode passes. Drafts make each pass's need differ, and
// the store drops weights whenever it has to shrink.
constexpr size_t kSteadyPasses = 16;

}  // namespace

MemorySize SequenceMemory::SizeOf(std::span<const Sequence* const> sequences) const {
  MemorySize size;
  std::set<const StateBlock*> blocks;
  for (const Sequence* sequence : sequences) {
    if (sequence == nullptr) continue;
    size = size + shape_.RecurrentSize(backend_) + logits_ +
           shape_.SpeculationSize(backend_, sequence->tokens().size() - sequence->committed());
    if (sequence->swapped()) size = size + shape_.SnapshotSize(sequence->SwappedBlocks());
    for (const StateBlockPtr& block : sequence->blocks()) blocks.insert(block.get());
  }
  return size + BlocksSize(blocks.size());
}

MemorySize SequenceMemory::SizeOf(const Snapshot& snapshot, bool shared) const {
  if (shared) return SequenceSize(1) + logits_;
  const MemorySize size = SequenceSize(snapshot.tokens.size()) + logits_;
  return states_.backend_is_host() ? size : size + shape_.SnapshotSize(snapshot.blocks.size());
}

MemorySize SequenceMemory::PassSize(size_t rows) const {
  if (rows == 0) return {};
  const uint64_t route_bytes = rows * runner_.route_shape().per_token() * sizeof(uint32_t);
  return Pass::Size(runner_.model(), backend_, rows) + MemorySize{.host = route_bytes};
}

bool SequenceMemory::FitsEasily(const MemorySize& size) const {
  return Fits(size + MemorySize{size.host / 3, size.device / 3});
}

MemorySize SequenceMemory::SizeAlone(size_t positions) const {
  return SequenceSize(positions) + PassSize(1) + sampling_ + logits_ * 2;
}

void SequenceMemory::Require(size_t positions, std::span<const PlacedImage> images,
                             uint64_t answer_bytes) const {
  planner_.CheckRoom(
      claim_, SizeAlone(positions) + ImagesSize(images, 0, positions) + MemorySize{answer_bytes},
      fmt::format(
          "a sequence of {} token{}{}{}", positions, positions == 1 ? "" : "s",
          images.empty() ? "" : " with its images",
          answer_bytes == 0 ? "" : fmt::format(" and {} for answers", FormatSize(answer_bytes))));
}

MemorySize SequenceMemory::ImagesSize(std::span<const PlacedImage> images, size_t from,
                                      size_t to) const {
  MemorySize size;
  for (const PlacedImage& each : images) {
    if (each.Overlaps(from, to)) size = Larger(size, ImageQueue::Size(runner_, each.preprocessed));
  }
  return size;
}

MemorySize SequenceMemory::EvictFor(const MemorySize& more) {
  const auto needed = [&] { return states_.used() + Unavailable() + more; };
  while (needed().host > claim_.room().host && prefixes_.Evict()) {
  }
  return needed();
}

// busy() is asked first, since a write that ended after the evictions would hide the reason.
bool SequenceMemory::MustWait(const MemorySize& more) {
  return prefixes_.busy() && EvictFor(more).host > claim_.room().host;
}

bool SequenceMemory::Prepare(const MemorySize& more, size_t rows, bool decoding) {
  if (MustWait(more)) return false;
  MemorySize size = EvictFor(more);
  planner_.CheckRoom(claim_, size, "the sequences");
  decoding ? recent_.push_back(size) : recent_.clear();
  if (recent_.size() > kSteadyPasses) recent_.pop_front();
  for (const MemorySize& earlier : recent_) size = Larger(size, earlier);
  planner_.Resize(claim_, size, rows_ = rows);
  return true;
}

bool SequenceMemory::Grow(const MemorySize& more) {
  const MemorySize size = EvictFor(more);
  if (!size.Within(claim_.room())) return false;
  if (!size.Within(claim_.size())) planner_.Resize(claim_, Larger(size, claim_.size()), rows_);
  return true;
}

std::unique_ptr<Sequence> SequenceMemory::NewSequence() {
  return Grow(shape_.RecurrentSize(backend_)) ? std::make_unique<Sequence>(states_) : nullptr;
}

std::unique_ptr<Sequence> SequenceMemory::Restore(Snapshot& snapshot) {
  const size_t positions = snapshot.tokens.size(), blocks = shape_.Blocks(positions);
  if (!states_.backend_is_host()) {
    if (!Grow(SequenceSize(positions))) return nullptr;
  } else if (!Grow(shape_.SnapshotSize(blocks - positions / kKvBlockPositions))) {
    // That has evicted all that it could. If the snapshot is now unshared, it needs no copy.
    if (snapshot.recurrent.use_count() > 1 || !Grow(BlocksSize(blocks - snapshot.blocks.size())))
      return nullptr;
  }
  return std::make_unique<Sequence>(states_, std::move(snapshot));
}

std::optional<Snapshot> SequenceMemory::Copy(const Sequence& sequence) {
  // On the CPU the copy shares all full KV blocks with the sequence.
  const size_t blocks = states_.backend_is_host() ? 1 : sequence.blocks().size();
  if (!Grow(shape_.SnapshotSize(blocks))) return std::nullopt;
  return sequence.Save();
}

std::optional<CachedPrefix> SequenceMemory::Fetch(std::span<const TokenId> tokens,
                                                  const CacheScope& scope, bool with_logits) {
  const MemorySize size = shape_.SnapshotSize(shape_.Blocks(tokens.size())) + logits_;
  if (!prefixes_.InMemory(tokens, scope, with_logits) && !Grow(size)) return std::nullopt;
  return prefixes_.Get(tokens, scope, with_logits);
}

void SequenceMemory::SwapOut(Sequence& sequence, const MemorySize& held) {
  if (states_.backend().memory().kind() != MemoryKind::kDiscrete || sequence.swapped()) return;
  const MemorySize size = shape_.SnapshotSize(sequence.SwappedBlocks());
  if (!FitsEasily({(held + size).host}) || !Grow(size)) return;
  recent_.clear();
  try {
    sequence.SwapOut();
  } catch (const Error& error) {
    // The sequence is still whole, and the pass that is about to start does not need its place.
    if (error.kind() != ErrorKind::kMemory) throw;
  }
}

bool SequenceMemory::SwapIn(Sequence& sequence) {
  if (!sequence.swapped()) return true;
  if (!Grow(shape_.RecurrentSize(backend_) + BlocksSize(sequence.SwappedBlocks()))) return false;
  recent_.clear();
  sequence.SwapIn();
  return true;
}

bool SequenceMemory::Insert(Sequence& sequence, const CacheScope& scope, PrefixRole role,
                            const StateBlockPtr& logits) {
  if (!prefixes_.enabled() || sequence.tokens().empty() ||
      prefixes_.InMemory(sequence.tokens(), scope, logits != nullptr)) {
    return true;
  }
  if (!states_.backend_is_host() && !Grow(shape_.SnapshotSize(sequence.blocks().size())))
    return false;
  Snapshot snapshot = std::move(sequence).Save();
  snapshot.logits = logits;
  prefixes_.Add(std::move(snapshot), scope, role);
  return true;
}

}  // namespace sluice
