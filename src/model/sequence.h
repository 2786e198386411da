#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "model/kv_cache.h"

namespace sluice {

// One text's state, which passes advance. Not thread-safe.
class Sequence {
 public:
  // The empty text. `memory` must outlive it.
  explicit Sequence(StateMemory& memory);
  // It takes over the pieces that nobody else holds, and shares whole blocks.
  Sequence(StateMemory& memory, Snapshot snapshot);
  Sequence(Sequence&&) = default;

  // With those of a pass that has not ended, and tentative ones.
  const std::vector<TokenId>& tokens() const { return tokens_; }
  // The tokens that can no longer be taken back.
  size_t committed() const { return tokens_.size() - speculative_; }
  const std::vector<StateBlockPtr>& blocks() const { return blocks_; }
  // False from the start of a pass until its end, since the layers then stand at different
  // positions. If that pass never ends, the sequence is lost.
  bool settled() const { return settled_; }

  // It must be settled and firm. The second copies nothing on the CPU.
  Snapshot Save() const&;
  Snapshot Save() &&;

  // Forgets all later tokens. Only without recurrent state, and if it has never been saved.
  void CutTo(size_t positions);

  // For passes. Follow makes an empty text go on from `parent`, which the same pass is advancing.
  void Follow(const Sequence& parent);
  void Extend(std::span<const TokenId> tokens, size_t speculative = 0);
  void Settle();
  // For Model::Keep, which has brought the recurrent state that far.
  void Commit(size_t kept);

  // For layers, each of which gives the position of the first row that it is about to compute.
  Tensor Recurrent(size_t position, size_t offset, size_t rows, size_t cols) const;
  // Room for a copy of a layer's recurrent state, on which the tentative rows run.
  Tensor ScratchState(size_t rows, size_t cols) const;
  // A row for each tentative token. `offset` counts the floats of one row.
  Tensor ReplayLog(size_t offset, size_t cols) const;
  size_t kv_layers() const { return memory_.shape().kv_widths.size(); }
  void WriteKvCache(size_t kv_layer, size_t position, const Tensor& rows) const;
  // Blocks of [kKvBlockPositions, the layer's width].
  std::vector<Tensor> KvCache(size_t kv_layer) const;

 private:
  Tensor KvBlock(size_t kv_layer, size_t block) const;
  void AddBlocks(size_t positions);

  StateMemory& memory_;
  std::vector<TokenId> tokens_;
  size_t speculative_ = 0;
  bool settled_ = true;
  StateBlockPtr recurrent_;
  std::vector<StateBlockPtr> blocks_;  // Those that are full and firm may be shared.
  StateBlockPtr scratch_state_;        // And then the journal.
  // During its first pass each layer takes its state from there, once that has reached `fork_`.
  const Sequence* parent_ = nullptr;
  size_t fork_ = 0;
};

}  // namespace sluice
