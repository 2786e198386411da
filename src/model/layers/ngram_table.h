// A table of embeddings for hashed n-grams, which is far too large to be held in memory. Each token
// has a row for each head: the first heads hash its last two tokens, the next its last three, and
// so on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"
#include "model/vectors.h"

namespace sluice {

struct NgramTableTensors {
  std::vector<TensorRef> parts;  // The table's rows, in parts of equal length but for the last.
  TensorRef scale;               // A factor on all elements. It is empty unless they are FP8.
  // A multiplier for each token of the longest n-gram, and for each head its range of the rows.
  TensorRef multipliers, head_sizes, head_offsets;
  TokenId separator = 0;  // No n-gram reaches back past this token, which also pads them.
};

class NgramTable {
 public:
  // Throws kCheckpoint if a head's range does not lie within the table.
  NgramTable(const NgramTableTensors& tensors, VectorLoader& load);

  size_t heads() const { return sizes_.size(); }
  float scale() const { return scale_; }
  // Appends the rows of the last of `tokens`, one for each head.
  void AppendRows(std::span<const TokenId> tokens, std::vector<TensorRef>& rows) const;

 private:
  std::vector<TensorRef> parts_;
  TokenId separator_;
  float scale_;
  std::vector<int64_t> multipliers_, sizes_, offsets_;
};

}  // namespace sluice
