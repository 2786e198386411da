#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/token.h"

namespace sluice {

// What a model remembers of a text.
struct StateShape {
  size_t recurrent_floats = 0;  // Of fixed size, and overwritten by every position.
  size_t cache_layers = 0;      // These keep a row for every position.
  size_t cache_width = 0;

  MemorySize SnapshotSize(const Backend& backend) const {
    return backend.BufferSize(1, recurrent_floats);
  }
  // The whole state of a text of that length.
  MemorySize Size(const Backend& backend, size_t positions) const;
};

// The recurrent state after some position. The cache needs no copy: it can be cut back.
struct Snapshot {
  size_t positions = 0;
  Buffer recurrent;
};

// One text's state, which passes advance. Not thread-safe; the back end must outlive it.
class Sequence {
 public:
  Sequence(Backend& backend, const StateShape& shape);

  // With those of a pass that has not ended.
  const std::vector<TokenId>& tokens() const { return tokens_; }
  // False from the start of a pass until its end, since the layers then stand at different
  // positions. If that pass never ends, only Restore makes the sequence usable again.
  bool settled() const { return settled_; }

  void Save(Snapshot& snapshot) const;
  // To a snapshot of a beginning of this text. An empty snapshot stands for the empty text.
  void Restore(const Snapshot& snapshot);

  // For passes and layers.
  void Extend(std::span<const TokenId> tokens);
  void Settle() { settled_ = true; }
  Tensor Recurrent(size_t offset, size_t rows, size_t cols) const;
  // Blocks of [kLatentBlockPositions, cache_width].
  std::vector<Tensor> Cache(size_t cache_layer) const;

 private:
  Backend& backend_;
  StateShape shape_;
  std::vector<TokenId> tokens_;
  bool settled_ = true;
  Buffer recurrent_;
  std::vector<Buffer> cache_;  // Each holds one block of every layer, so growth never copies.
};

}  // namespace sluice
