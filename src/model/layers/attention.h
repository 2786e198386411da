#pragma once

#include "model/model.h"
#include "model/tile.h"

namespace sluice::decoder {

// The part of a layer that looks across positions.
class AttentionLayer {
 public:
  virtual ~AttentionLayer() = default;

  virtual RowCost cost() const = 0;
  // Advances the tile's sequences in this layer. The result is a temporary.
  virtual Tensor Forward(const Tile& tile, const Tensor& x) const = 0;
};

}  // namespace sluice::decoder
