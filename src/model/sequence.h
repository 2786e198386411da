// One sequence's state, which passes advance: its tokens, its blocks of the KV cache (the block
// table), and its recurrent state. Its last tokens may be speculative, and can then be taken back.
// Only the thread that uses the back end may call it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "model/kv_cache.h"

namespace sluice {

class Sequence {
 public:
  // Makes an empty sequence. `memory` must outlive it.
  explicit Sequence(StateMemory& memory);
  // Resumes from `snapshot`. Full KV blocks are shared. The others, and the recurrent state, are
  // taken over if nobody else holds them, and otherwise copied.
  Sequence(StateMemory& memory, Snapshot snapshot);
  Sequence(Sequence&&) = default;

  // All tokens, including speculative ones and those of a pass that has not ended.
  const std::vector<TokenId>& tokens() const { return tokens_; }
  // How many of the tokens can no longer be taken back.
  size_t committed() const { return tokens_.size() - speculative_; }
  const std::vector<StateBlockPtr>& blocks() const { return blocks_; }
  // False from the start of a pass until its end, since the layers then stand at different
  // positions. If that pass never ends, the sequence is lost.
  bool settled() const { return settled_; }

  // The sequence must be settled and have no speculative tokens. On the CPU the second form copies
  // nothing.
  Snapshot Save() const&;
  Snapshot Save() &&;

  // SwapOut moves a settled sequence's state from a GPU to the host, except for the KV blocks that
  // other sequences share. It can be in no pass until SwapIn. If either throws, nothing is lost.
  void SwapOut();
  void SwapIn();
  bool swapped() const { return swapped_; }
  // The KV blocks that SwapOut has moved, or would move.
  size_t SwappedBlocks() const;

  // Forgets all tokens from `positions` on. The model must have no recurrent state, and the
  // sequence must never have been saved, since a snapshot shares its blocks.
  void CutTo(size_t positions);

  // These three are for Pass. Follow makes an empty sequence go on from the end of `parent`, which
  // the same pass is advancing. Extend appends the pass's tokens, and Settle marks the pass's end.
  void Follow(const Sequence& parent);
  void Extend(std::span<const TokenId> tokens, size_t speculative = 0);
  void Settle();
  // Commits the first `kept` speculative tokens and forgets the others. It is for Model::Keep,
  // which has brought the recurrent state that far.
  void Commit(size_t kept);

  // The rest is for layers. `position` is that of the first row that the layer is about to compute.
  //
  // Returns a layer's recurrent state, which is [rows, cols] and starts `offset` floats in.
  Tensor Recurrent(size_t position, size_t offset, size_t rows, size_t cols) const;
  // Returns room for a copy of a layer's recurrent state, on which the speculative rows run.
  Tensor ScratchState(size_t rows, size_t cols) const;
  // Returns a part of the replay log, with a row of `cols` for each speculative token. `offset` is
  // the sum of `cols` over the parts before it.
  Tensor ReplayLog(size_t offset, size_t cols) const;
  // Returns room for the outputs of a replay, with a row for each speculative token.
  Tensor ReplayOutputs(size_t cols) const;
  size_t kv_layers() const { return memory_.shape().kv_layers.size(); }
  // Stores the entries that end at `position` or later. A layer calls it even if it has none.
  void WriteKvCache(size_t kv_layer, size_t position, const Tensor& rows) const;
  // Returns one layer of the KV cache, as blocks of [KvLayer::block_rows, KvLayer::width].
  std::vector<Tensor> KvCache(size_t kv_layer) const;

 private:
  // `offset` is where the layer starts in a block.
  Tensor KvBlock(const KvLayer& layer, size_t offset, size_t block) const;
  void AddBlocks(size_t positions);

  StateMemory& memory_;
  std::vector<TokenId> tokens_;
  size_t speculative_ = 0;
  bool settled_ = true;
  bool swapped_ = false;
  StateBlockPtr recurrent_;
  std::vector<StateBlockPtr> blocks_;  // Blocks full of committed tokens may be shared.
  StateBlockPtr scratch_state_;        // The scratch state, followed by the replay log.
  // In the pass after Follow, each layer copies its state from the parent, which by then has
  // reached position `fork_` in that layer.
  const Sequence* parent_ = nullptr;
  size_t fork_ = 0;
};

}  // namespace sluice
