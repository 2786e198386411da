#include "model/sequence.h"

#include "base/rounding.h"

namespace sluice {

MemorySize StateShape::Size(const Backend& backend, size_t positions) const {
  // The text itself is held a few times over, in vectors that double.
  const MemorySize block = backend.BufferSize(cache_layers * kLatentBlockPositions, cache_width) +
                           MemorySize{.host = kLatentBlockPositions * 8 * sizeof(TokenId)};
  return SnapshotSize(backend) + block * DivideUp(positions, kLatentBlockPositions);
}

Sequence::Sequence(Backend& backend, const StateShape& shape)
    : backend_(backend), shape_(shape), recurrent_(backend.Allocate(1, shape.recurrent_floats)) {}

void Sequence::Save(Snapshot& snapshot) const {
  SLUICE_CHECK(settled_);
  if (snapshot.recurrent.rows == 0) snapshot.recurrent = backend_.Allocate(1, recurrent_.cols);
  backend_.Copy(recurrent_, snapshot.recurrent);
  snapshot.positions = tokens_.size();
}

void Sequence::Restore(const Snapshot& snapshot) {
  SLUICE_CHECK(snapshot.positions <= tokens_.size());
  if (snapshot.positions == 0) {
    backend_.Zero(recurrent_);
  } else {
    backend_.Copy(snapshot.recurrent, recurrent_);
  }
  tokens_.resize(snapshot.positions);
  cache_.resize(DivideUp(snapshot.positions, kLatentBlockPositions));
  settled_ = true;
}

void Sequence::Extend(std::span<const TokenId> tokens) {
  SLUICE_CHECK(settled_);
  while (cache_.size() * kLatentBlockPositions < tokens_.size() + tokens.size()) {
    cache_.push_back(
        backend_.Allocate(shape_.cache_layers * kLatentBlockPositions, shape_.cache_width));
  }
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  settled_ = false;
}

Tensor Sequence::Recurrent(size_t offset, size_t rows, size_t cols) const {
  return {recurrent_.Cols(offset, rows * cols).data, rows, cols, cols};
}

std::vector<Tensor> Sequence::Cache(size_t cache_layer) const {
  std::vector<Tensor> blocks;
  blocks.reserve(cache_.size());
  for (const Buffer& all_layers : cache_) {
    blocks.push_back(all_layers.Rows(cache_layer * kLatentBlockPositions, kLatentBlockPositions));
  }
  return blocks;
}

}  // namespace sluice
