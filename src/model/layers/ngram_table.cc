#include "model/layers/ngram_table.h"

#include "weights/safetensors/refusal.h"

namespace sluice {

NgramTable::NgramTable(const NgramTableTensors& t, VectorLoader& load)
    : parts_(t.parts),
      separator_(t.separator),
      scale_(t.scale ? load.Floats(t.scale).front() : 1),
      multipliers_(load.Integers(t.multipliers)),
      sizes_(load.Integers(t.head_sizes)),
      offsets_(load.Integers(t.head_offsets)) {
  int64_t rows = 0;
  for (const TensorRef& part : parts_) rows += part.rows;
  for (size_t head = 0; head < heads(); ++head) {
    if (sizes_[head] > 0 && offsets_[head] >= 0 && sizes_[head] <= rows - offsets_[head]) continue;
    Refuse(
        "the checkpoint is damaged: head {} of its n-gram table has {} rows from row {} on, but "
        "the table has {}. Download it again.",
        head, sizes_[head], offsets_[head], rows);
  }
}

void NgramTable::AppendRows(std::span<const TokenId> tokens, std::vector<TensorRef>& rows) const {
  const auto term = [&](TokenId token, size_t back) {
    return static_cast<uint64_t>(token) * static_cast<uint64_t>(multipliers_[back]);
  };
  const size_t heads_per_length = heads() / (multipliers_.size() - 1);
  uint64_t hash = term(tokens.back(), 0);
  bool cut = false;
  for (size_t back = 1, head = 0; back < multipliers_.size(); ++back) {
    const TokenId token =
        cut || back >= tokens.size() ? separator_ : tokens[tokens.size() - 1 - back];
    cut = token == separator_;
    hash ^= term(token, back);
    for (; head < back * heads_per_length; ++head) {
      // The hash is signed, and its remainder never negative.
      const int64_t size = sizes_[head];
      const int64_t row = offsets_[head] + (static_cast<int64_t>(hash) % size + size) % size;
      rows.push_back(parts_[row / parts_.front().rows].Row(row % parts_.front().rows));
    }
  }
}

}  // namespace sluice
