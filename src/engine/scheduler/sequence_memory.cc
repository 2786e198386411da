#include "engine/scheduler/sequence_memory.h"

#include <algorithm>
#include <set>

#include "base/units.h"
#include "engine/scheduler/image_queue.h"

namespace sluice {
namespace {

// Drafts make each pass's need differ, and the store drops weights whenever it has to shrink.
constexpr size_t kSteadyPasses = 16;

}  // namespace

SequenceMemory::SequenceMemory(Engine& engine)
    : engine_(engine),
      shape_(engine.model().state),
      sampling_{.host = engine.model().vocabulary * (2 * sizeof(float) + sizeof(double))},
      others_(sampling_),
      claim_(engine.memory().budget()),
      states_(engine.backend(), shape_),
      prefix_cache_(engine, states_) {}

MemorySize SequenceMemory::SizeOf(std::span<const Sequence* const> sequences) const {
  MemorySize size;
  std::set<const StateBlock*> blocks;
  for (const Sequence* sequence : sequences) {
    if (sequence == nullptr) continue;
    size = size + shape_.RecurrentSize(engine_.backend()) +
           shape_.SpeculationSize(engine_.backend(),
                                  sequence->tokens().size() - sequence->committed());
    size.host += StateMemory::HostBytes(engine_.model().vocabulary);  // For its logits.
    for (const StateBlockPtr& block : sequence->blocks()) blocks.insert(block.get());
  }
  return size + shape_.BlockSize(engine_.backend()) * blocks.size();
}

MemorySize SequenceMemory::PassSize(size_t rows) const {
  if (rows == 0) return {};
  const uint64_t route_bytes = rows * engine_.runner().route_shape().per_token() * sizeof(uint32_t);
  return Pass::Size(engine_.model(), engine_.backend(), rows) + MemorySize{.host = route_bytes};
}

MemorySize SequenceMemory::HostSize(size_t blocks) const {
  return {StateMemory::HostBytes(shape_.recurrent_floats) +
          blocks * StateMemory::HostBytes(shape_.block_floats())};
}

bool SequenceMemory::FitsEasily(const MemorySize& size) const {
  return Fits(size + MemorySize{size.host / 3, size.device / 3});
}

MemorySize SequenceMemory::SizeAlone(size_t positions) const {
  const MemorySize logits = {2 * StateMemory::HostBytes(engine_.model().vocabulary)};
  return shape_.Size(engine_.backend(), positions) + PassSize(1) + sampling_ + logits;
}

void SequenceMemory::Require(size_t positions, std::span<const PlacedImage> images,
                             uint64_t answer_bytes) const {
  engine_.memory().CheckRoom(
      claim_, SizeAlone(positions) + ImagesSize(images, 0, positions) + MemorySize{answer_bytes},
      fmt::format(
          "a text of {} token{}{}{}", positions, positions == 1 ? "" : "s",
          images.empty() ? "" : " with its images",
          answer_bytes == 0 ? "" : fmt::format(" and {} for answers", FormatSize(answer_bytes))));
}

MemorySize SequenceMemory::ImagesSize(std::span<const PlacedImage> images, size_t from,
                                      size_t to) const {
  MemorySize size;
  for (const PlacedImage& each : images) {
    if (each.Overlaps(from, to)) size = Larger(size, ImageQueue::Size(engine_, each.preprocessed));
  }
  return size;
}

MemorySize SequenceMemory::Clear(const MemorySize& more) {
  const auto needed = [&] { return states_.used() + Unavailable() + more; };
  while (needed().host > claim_.room().host && prefix_cache_.Evict()) {
  }
  return needed();
}

void SequenceMemory::Prepare(const MemorySize& more, size_t rows, bool decoding) {
  MemorySize size = Clear(more);
  engine_.memory().CheckRoom(claim_, size, "the texts");
  decoding ? recent_.push_back(size) : recent_.clear();
  if (recent_.size() > kSteadyPasses) recent_.pop_front();
  for (const MemorySize& earlier : recent_) size = Larger(size, earlier);
  engine_.memory().Resize(claim_, size, rows_ = rows);
}

bool SequenceMemory::Grow(const MemorySize& more) {
  const MemorySize size = Clear(more);
  if (!size.Within(claim_.room())) return false;
  if (!size.Within(claim_.size()))
    engine_.memory().Resize(claim_, Larger(size, claim_.size()), rows_);
  return true;
}

std::unique_ptr<Sequence> SequenceMemory::NewSequence() {
  if (!Grow(shape_.RecurrentSize(engine_.backend()))) return nullptr;
  return std::make_unique<Sequence>(states_);
}

std::unique_ptr<Sequence> SequenceMemory::TextFrom(Snapshot snapshot) {
  Backend& backend = engine_.backend();
  const size_t positions = snapshot.tokens.size();
  const size_t blocks = shape_.Blocks(positions);
  if (!states_.backend_is_host()) {
    if (!Grow(shape_.Size(backend, positions))) return nullptr;
  } else if (!Grow(HostSize(blocks - positions / kKvBlockPositions))) {
    // No prefix is left to share its pieces with, so it may need no copy.
    if (snapshot.recurrent.use_count() > 1 ||
        !Grow(shape_.BlockSize(backend) * (blocks - snapshot.blocks.size()))) {
      return nullptr;
    }
  }
  return std::make_unique<Sequence>(states_, std::move(snapshot));
}

std::optional<Snapshot> SequenceMemory::Copy(const Sequence& sequence) {
  const bool shares_blocks = states_.backend_is_host();
  if (!Grow(HostSize(shares_blocks ? 1 : sequence.blocks().size()))) return std::nullopt;
  return sequence.Save();
}

std::optional<Snapshot> SequenceMemory::Fetch(std::span<const TokenId> tokens,
                                              const CacheScope& scope, bool with_logits) {
  const MemorySize size = HostSize(shape_.Blocks(tokens.size())) +
                          MemorySize{StateMemory::HostBytes(engine_.model().vocabulary)};
  if (!prefix_cache_.InMemory(tokens, scope, with_logits) && !Grow(size)) return std::nullopt;
  return prefix_cache_.Get(tokens, scope, with_logits);
}

void SequenceMemory::Insert(Sequence sequence, const CacheScope& scope, StateBlockPtr logits) {
  if (!prefix_cache_.enabled() || sequence.tokens().empty() ||
      prefix_cache_.InMemory(sequence.tokens(), scope, logits != nullptr) ||
      (!states_.backend_is_host() && !Grow(HostSize(sequence.blocks().size())))) {
    return;
  }
  Snapshot snapshot = std::move(sequence).Save();
  snapshot.logits = std::move(logits);
  prefix_cache_.Add(std::move(snapshot), scope);
}

}  // namespace sluice
