#include "engine/room.h"

#include <algorithm>
#include <set>

#include "base/units.h"
#include "engine/picture_queue.h"

namespace sluice {
namespace {

// Drafts make each pass's need differ, and the store drops weights whenever it has to shrink.
constexpr size_t kSteadyPasses = 16;

}  // namespace

Room::Room(Engine& engine)
    : engine_(engine),
      shape_(engine.model().state),
      sampling_{.host = engine.model().vocabulary * (2 * sizeof(float) + sizeof(double))},
      others_(sampling_),
      claim_(engine.budget()),
      states_(engine.backend(), shape_),
      prefixes_(engine, states_) {}

MemorySize Room::SizeOf(std::span<const Sequence* const> sequences) const {
  MemorySize size;
  std::set<const Piece*> blocks;
  for (const Sequence* sequence : sequences) {
    if (sequence == nullptr) continue;
    size = size + shape_.RecurrentSize(engine_.backend()) +
           shape_.TrialSize(engine_.backend(), sequence->tokens().size() - sequence->firm());
    size.host += StateMemory::HostBytes(engine_.model().vocabulary);  // For its logits.
    for (const PiecePtr& block : sequence->blocks()) blocks.insert(block.get());
  }
  return size + shape_.BlockSize(engine_.backend()) * blocks.size();
}

MemorySize Room::PassSize(size_t rows) const {
  if (rows == 0) return {};
  const uint64_t route_bytes = rows * engine_.route_shape().per_token() * sizeof(uint32_t);
  return Pass::Size(engine_.model(), engine_.backend(), rows) + MemorySize{.host = route_bytes};
}

MemorySize Room::HostSize(size_t blocks) const {
  return {StateMemory::HostBytes(shape_.recurrent_floats) +
          blocks * StateMemory::HostBytes(shape_.block_floats())};
}

bool Room::FitsEasily(const MemorySize& size) const {
  return Fits(size + MemorySize{size.host / 3, size.device / 3});
}

MemorySize Room::SizeAlone(size_t positions) const {
  const MemorySize logits = {2 * StateMemory::HostBytes(engine_.model().vocabulary)};
  return shape_.Size(engine_.backend(), positions) + PassSize(1) + sampling_ + logits;
}

void Room::Require(size_t positions, std::span<const PlacedPicture> pictures,
                   uint64_t answer_bytes) const {
  engine_.CheckRoom(
      claim_,
      SizeAlone(positions) + PicturesSize(pictures, 0, positions) + MemorySize{answer_bytes},
      fmt::format(
          "a text of {} token{}{}{}", positions, positions == 1 ? "" : "s",
          pictures.empty() ? "" : " with its images",
          answer_bytes == 0 ? "" : fmt::format(" and {} for answers", FormatSize(answer_bytes))));
}

MemorySize Room::PicturesSize(std::span<const PlacedPicture> pictures, size_t from,
                              size_t to) const {
  MemorySize size;
  for (const PlacedPicture& each : pictures) {
    if (each.Overlaps(from, to)) size = Larger(size, PictureQueue::Size(engine_, each.picture));
  }
  return size;
}

MemorySize Room::Clear(const MemorySize& more) {
  const auto needed = [&] { return states_.used() + Unavailable() + more; };
  while (needed().host > claim_.room().host && prefixes_.Evict()) {
  }
  return needed();
}

void Room::Prepare(const MemorySize& more, size_t rows, bool decoding) {
  MemorySize size = Clear(more);
  engine_.CheckRoom(claim_, size, "the texts");
  decoding ? recent_.push_back(size) : recent_.clear();
  if (recent_.size() > kSteadyPasses) recent_.pop_front();
  for (const MemorySize& earlier : recent_) size = Larger(size, earlier);
  engine_.Resize(claim_, size, rows_ = rows);
}

bool Room::Grow(const MemorySize& more) {
  const MemorySize size = Clear(more);
  if (!size.Within(claim_.room())) return false;
  if (!size.Within(claim_.size())) engine_.Resize(claim_, Larger(size, claim_.size()), rows_);
  return true;
}

std::unique_ptr<Sequence> Room::NewText() {
  if (!Grow(shape_.RecurrentSize(engine_.backend()))) return nullptr;
  return std::make_unique<Sequence>(states_);
}

std::unique_ptr<Sequence> Room::TextFrom(Snapshot snapshot) {
  Backend& backend = engine_.backend();
  const size_t positions = snapshot.tokens.size();
  const size_t blocks = shape_.Blocks(positions);
  if (backend.device() != nullptr) {
    if (!Grow(shape_.Size(backend, positions))) return nullptr;
  } else if (!Grow(HostSize(blocks - positions / kLatentBlockPositions))) {
    // No prefix is left to share its pieces with, so it may need no copy.
    if (snapshot.recurrent.use_count() > 1 ||
        !Grow(shape_.BlockSize(backend) * (blocks - snapshot.blocks.size()))) {
      return nullptr;
    }
  }
  return std::make_unique<Sequence>(states_, std::move(snapshot));
}

std::optional<Snapshot> Room::Copy(const Sequence& sequence) {
  const bool shares_blocks = engine_.backend().device() == nullptr;
  if (!Grow(HostSize(shares_blocks ? 1 : sequence.blocks().size()))) return std::nullopt;
  return sequence.Save();
}

std::optional<Snapshot> Room::Fetch(std::span<const TokenId> tokens, const CacheScope& scope,
                                    bool with_logits) {
  const MemorySize size = HostSize(shape_.Blocks(tokens.size())) +
                          MemorySize{StateMemory::HostBytes(engine_.model().vocabulary)};
  if (!prefixes_.InMemory(tokens, scope, with_logits) && !Grow(size)) return std::nullopt;
  return prefixes_.Get(tokens, scope, with_logits);
}

void Room::Shelve(Sequence sequence, const CacheScope& scope, PiecePtr logits) {
  if (!prefixes_.enabled() || sequence.tokens().empty() ||
      prefixes_.InMemory(sequence.tokens(), scope, logits != nullptr) ||
      (engine_.backend().device() != nullptr && !Grow(HostSize(sequence.blocks().size())))) {
    return;
  }
  Snapshot snapshot = std::move(sequence).Save();
  snapshot.logits = std::move(logits);
  prefixes_.Add(std::move(snapshot), scope);
}

}  // namespace sluice
