#include "model/sequence.h"

#include <algorithm>
#include <numeric>

#include "base/rounding.h"

namespace sluice {
namespace {

Tensor Part(const Piece& piece, size_t offset, size_t rows, size_t cols) {
  return {piece.floats().Cols(offset, rows * cols).data, rows, cols, cols};
}

// Those that hold any of so many positions, in `place`. The one that will still grow is not shared.
std::vector<PiecePtr> PlaceBlocks(StateMemory& memory, std::vector<PiecePtr> blocks,
                                  size_t positions, Place place) {
  blocks.resize(DivideUp(positions, kLatentBlockPositions));
  for (size_t i = 0; i < blocks.size(); ++i) {
    const bool full = (i + 1) * kLatentBlockPositions <= positions;
    blocks[i] = full ? memory.Share(blocks[i], place) : memory.Own(std::move(blocks[i]), place);
  }
  return blocks;
}

}  // namespace

Sequence::Sequence(StateMemory& memory)
    : memory_(memory), recurrent_(memory.New(memory.shape().recurrent_floats, Place::kBackend)) {}

Sequence::Sequence(StateMemory& memory, Snapshot snapshot)
    : memory_(memory),
      tokens_(std::move(snapshot.tokens)),
      recurrent_(memory.Own(std::move(snapshot.recurrent), Place::kBackend)),
      blocks_(PlaceBlocks(memory, std::move(snapshot.blocks), tokens_.size(), Place::kBackend)) {
  AddBlocks(tokens_.size());
}

Snapshot Sequence::Save() const& {
  SLUICE_CHECK(settled_ && tentative_ == 0);
  return {tokens_, memory_.Own(recurrent_, Place::kHost),
          PlaceBlocks(memory_, blocks_, tokens_.size(), Place::kHost)};
}

Snapshot Sequence::Save() && {
  SLUICE_CHECK(settled_ && tentative_ == 0);
  return {tokens_, memory_.Own(std::move(recurrent_), Place::kHost),
          PlaceBlocks(memory_, std::move(blocks_), tokens_.size(), Place::kHost)};
}

void Sequence::CutTo(size_t positions) {
  SLUICE_CHECK(memory_.shape().recurrent_floats == 0 && settled_ && positions <= firm());
  tokens_.resize(positions);
}

void Sequence::Follow(const Sequence& parent) {
  SLUICE_CHECK(tokens_.empty() && !parent.settled_ && parent.tentative_ == 0);
  tokens_ = parent.tokens_;
  parent_ = &parent;
  fork_ = tokens_.size();
  blocks_ = parent.blocks_;
  blocks_.resize(fork_ / kLatentBlockPositions);
}

void Sequence::Extend(std::span<const TokenId> tokens, size_t tentative) {
  SLUICE_CHECK(settled_ && tentative_ == 0 && tentative < tokens.size());
  AddBlocks(tokens_.size() + tokens.size());
  const StateShape& shape = memory_.shape();
  if (tentative > 0) {
    trial_ = memory_.New(shape.trial_floats + tentative * shape.journal_floats, Place::kBackend);
  }
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  tentative_ = tentative;
  settled_ = false;
}

void Sequence::Settle() {
  settled_ = true;
  parent_ = nullptr;
}

void Sequence::EndTrial(size_t kept) {
  SLUICE_CHECK(settled_ && kept <= tentative_);
  tokens_.resize(firm() + kept);
  tentative_ = 0;
  trial_.reset();
}

void Sequence::AddBlocks(size_t positions) {
  while (blocks_.size() < memory_.shape().Blocks(positions)) {
    blocks_.push_back(memory_.New(memory_.shape().block_floats(), Place::kBackend));
  }
}

Tensor Sequence::Recurrent(size_t position, size_t offset, size_t rows, size_t cols) const {
  const Tensor own = Part(*recurrent_, offset, rows, cols);
  if (parent_ != nullptr && position == fork_) {
    memory_.backend().Copy(Part(*parent_->recurrent_, offset, rows, cols), own);
  }
  return own;
}

Tensor Sequence::Trial(size_t rows, size_t cols) const {
  SLUICE_CHECK(rows * cols <= memory_.shape().trial_floats);
  return Part(*trial_, 0, rows, cols);
}

Tensor Sequence::Journal(size_t offset, size_t cols) const {
  return Part(*trial_, memory_.shape().trial_floats + offset * tentative_, tentative_, cols);
}

void Sequence::WriteCache(size_t cache_layer, size_t position, const Tensor& rows) const {
  Backend& ops = memory_.backend();
  for (size_t done = 0, count = 0; done < rows.rows; done += count) {
    const size_t block = (position + done) / kLatentBlockPositions;
    const size_t within = (position + done) % kLatentBlockPositions;
    const Tensor to = CacheBlock(cache_layer, block);
    if (parent_ != nullptr && position + done == fork_ && within > 0) {
      ops.Copy(parent_->CacheBlock(cache_layer, block).Rows(0, within), to.Rows(0, within));
    }
    count = std::min(rows.rows - done, kLatentBlockPositions - within);
    ops.Copy(rows.Rows(done, count), to.Rows(within, count));
  }
}

std::vector<Tensor> Sequence::Cache(size_t cache_layer) const {
  std::vector<Tensor> blocks(blocks_.size());
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = CacheBlock(cache_layer, i);
  return blocks;
}

Tensor Sequence::CacheBlock(size_t cache_layer, size_t block) const {
  const std::span<const size_t> widths = memory_.shape().cache_widths;
  const size_t before = std::reduce(widths.begin(), widths.begin() + cache_layer);
  return Part(*blocks_[block], before * kLatentBlockPositions, kLatentBlockPositions,
              widths[cache_layer]);
}

}  // namespace sluice
