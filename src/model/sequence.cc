#include "model/sequence.h"

#include <algorithm>

#include "base/rounding.h"

namespace sluice {
namespace {

Tensor Part(const StateBlock& block, size_t offset, size_t rows, size_t cols) {
  return {block.floats().Cols(offset, rows * cols).data, rows, cols, cols};
}

// Returns block `index` of a sequence of `positions`, in `place`. A block is not shared unless it
// is full, since it will still be written.
StateBlockPtr PlaceBlock(StateMemory& memory, StateBlockPtr block, size_t index, size_t positions,
                         Place place) {
  const bool full = (index + 1) * kKvBlockPositions <= positions;
  return full ? memory.Share(block, place) : memory.Own(std::move(block), place);
}

// Returns the blocks that hold the first `positions` positions, in `place`.
std::vector<StateBlockPtr> PlaceBlocks(StateMemory& memory, std::vector<StateBlockPtr> blocks,
                                       size_t positions, Place place) {
  blocks.resize(DivideUp(positions, kKvBlockPositions));
  for (size_t i = 0; i < blocks.size(); ++i)
    blocks[i] = PlaceBlock(memory, std::move(blocks[i]), i, positions, place);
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
  SLUICE_CHECK(settled_ && speculative_ == 0);
  return {tokens_, memory_.Own(recurrent_, Place::kHost),
          PlaceBlocks(memory_, blocks_, tokens_.size(), Place::kHost)};
}

Snapshot Sequence::Save() && {
  SLUICE_CHECK(settled_ && speculative_ == 0);
  return {tokens_, memory_.Own(std::move(recurrent_), Place::kHost),
          PlaceBlocks(memory_, std::move(blocks_), tokens_.size(), Place::kHost)};
}

size_t Sequence::SwappedBlocks() const {
  return std::ranges::count_if(blocks_, [&](const StateBlockPtr& block) {
    return swapped_ ? !block->on_device() : block.use_count() == 1;
  });
}

void Sequence::SwapOut() {
  SLUICE_CHECK(settled_ && speculative_ == 0);
  swapped_ = true;
  recurrent_ = memory_.Own(recurrent_, Place::kHost);
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (blocks_[i].use_count() == 1)
      blocks_[i] = PlaceBlock(memory_, blocks_[i], i, tokens_.size(), Place::kHost);
  }
}

void Sequence::SwapIn() {
  if (!recurrent_->on_device()) recurrent_ = memory_.Own(recurrent_, Place::kBackend);
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (!blocks_[i]->on_device())
      blocks_[i] = PlaceBlock(memory_, blocks_[i], i, tokens_.size(), Place::kBackend);
  }
  swapped_ = false;
}

void Sequence::CutTo(size_t positions) {
  SLUICE_CHECK(memory_.shape().recurrent_floats == 0 && settled_ && positions <= committed());
  tokens_.resize(positions);
}

void Sequence::Follow(const Sequence& parent) {
  SLUICE_CHECK(tokens_.empty() && !parent.settled_ && parent.speculative_ == 0);
  tokens_ = parent.tokens_;
  parent_ = &parent;
  fork_ = tokens_.size();
  blocks_ = parent.blocks_;
  blocks_.resize(fork_ / kKvBlockPositions);
}

void Sequence::Extend(std::span<const TokenId> tokens, size_t speculative) {
  SLUICE_CHECK(settled_ && speculative_ == 0 && speculative < tokens.size());
  SLUICE_CHECK(!swapped_);
  AddBlocks(tokens_.size() + tokens.size());
  if (speculative > 0)
    scratch_state_ = memory_.New(memory_.shape().SpeculationFloats(speculative), Place::kBackend);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  speculative_ = speculative;
  settled_ = false;
}

void Sequence::Settle() {
  settled_ = true;
  parent_ = nullptr;
}

void Sequence::Commit(size_t kept) {
  SLUICE_CHECK(settled_ && kept <= speculative_);
  tokens_.resize(committed() + kept);
  speculative_ = 0;
  scratch_state_.reset();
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

Tensor Sequence::ScratchState(size_t rows, size_t cols) const {
  SLUICE_CHECK(rows * cols <= memory_.shape().scratch_state_floats);
  return Part(*scratch_state_, 0, rows, cols);
}

Tensor Sequence::ReplayLog(size_t offset, size_t cols) const {
  return Part(*scratch_state_, memory_.shape().scratch_state_floats + offset * speculative_,
              speculative_, cols);
}

Tensor Sequence::ReplayOutputs(size_t cols) const {
  return ReplayLog(memory_.shape().replay_log_floats, cols);
}

void Sequence::WriteKvCache(size_t kv_layer, size_t position, const Tensor& rows) const {
  Backend& ops = memory_.backend();
  const KvLayer& layer = memory_.shape().kv_layers[kv_layer];
  const size_t offset = memory_.shape().OffsetInBlock(kv_layer);
  if (parent_ != nullptr && position == fork_ && fork_ % kKvBlockPositions > 0) {
    const size_t block = fork_ / kKvBlockPositions;
    const size_t count = DivideUp(fork_ % kKvBlockPositions, layer.period);
    ops.Copy(parent_->KvBlock(layer, offset, block).Rows(0, count),
             KvBlock(layer, offset, block).Rows(0, count));
  }
  for (size_t done = 0, count = 0; done < rows.rows; done += count) {
    const size_t entry = position / layer.period + done;
    const auto [block, row] = PlaceOfEntry(entry, layer.period);
    count = std::min(rows.rows - done, (block + 1) * kKvBlockPositions / layer.period - entry);
    ops.Copy(rows.Rows(done, count), KvBlock(layer, offset, block).Rows(row, count));
  }
}

std::vector<Tensor> Sequence::KvCache(size_t kv_layer) const {
  const size_t offset = memory_.shape().OffsetInBlock(kv_layer);
  std::vector<Tensor> blocks(blocks_.size());
  for (size_t i = 0; i < blocks.size(); ++i)
    blocks[i] = KvBlock(memory_.shape().kv_layers[kv_layer], offset, i);
  return blocks;
}

Tensor Sequence::KvBlock(const KvLayer& layer, size_t offset, size_t block) const {
  return Part(*blocks_[block], offset, layer.block_rows(), layer.width);
}

}  // namespace sluice
