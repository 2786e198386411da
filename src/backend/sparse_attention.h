// The arguments of attention that sees only a part of the past, and of the indexer that chooses
// that part. The functions here say which rows those are, for the CPU and for CUDA alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/tensor.h"

namespace sluice {

// The positions in one block of the paged KV cache. Softmax is summed block by block, so changing
// this changes the bits of the logits.
inline constexpr size_t kKvBlockPositions = 128;

struct KvPlace {
  uint32_t block, row;
};

// A layer of the KV cache has an entry for each `period` positions. An entry lies in the block of
// its last position, so that a full block never changes.
constexpr KvPlace PlaceOfEntry(uint32_t entry, uint32_t period) {
  const uint32_t last = (entry + 1) * period - 1;
  return {static_cast<uint32_t>(last / kKvBlockPositions),
          static_cast<uint32_t>(last % kKvBlockPositions) / period};
}

// What a query attends to, in this order: a sliding window of recent positions, and then some of
// the cache's finished entries. Softmax is summed over each kKvBlockPositions of that list.
struct SparseAttention {
  // A row for each position from `window_start` on, with the columns of the cache.
  Tensor window;
  uint32_t window_start = 0;
  uint32_t window_size = 0;

  uint32_t period = 1;  // As in PlaceOfEntry. It is 0 if there is no cache.
  // Entries are chosen in runs of this length. A query always sees the unfinished last run.
  uint32_t run = 1;
  // The numbers of the chosen runs, in a row for each position from `chosen_start` on. A query that
  // has no more runs than there are columns sees them all, as does any query if this is empty.
  Tensor chosen;
  uint32_t chosen_start = 0;

  // If given, [1, heads]: a further score, not scaled, whose weight goes to no value.
  Tensor sinks;

  constexpr uint32_t InWindow(uint32_t position) const {
    return position < window_size ? position + 1 : window_size;
  }
  constexpr uint32_t Entries(uint32_t position) const {
    return period == 0 ? 0 : (position + 1) / period;
  }
  constexpr uint32_t DroppedRuns(uint32_t position) const {
    const uint32_t runs = Entries(position) / run;
    return chosen.cols != 0 && runs > chosen.cols ? runs - static_cast<uint32_t>(chosen.cols) : 0;
  }
  // The length of the list that the query at `position` attends to.
  constexpr uint32_t Length(uint32_t position) const {
    return InWindow(position) + Entries(position) - DroppedRuns(position) * run;
  }
  // Returns item `index` of that list. `block_of` takes a block's number to its first row, and
  // `stride` is that of the blocks.
  template <typename BlockOf>
  constexpr const float* Row(uint32_t position, uint32_t index, const BlockOf& block_of,
                             size_t stride) const {
    const uint32_t recent = InWindow(position), dropped = DroppedRuns(position);
    if (index < recent) return window.row(position + 1 - recent + index - window_start);
    uint32_t entry = index - recent;
    if (dropped != 0 && entry / run < chosen.cols) {
      const float number = chosen.row(position - chosen_start)[entry / run];
      entry = static_cast<uint32_t>(number) * run + entry % run;
    } else {
      entry += dropped * run;
    }
    const KvPlace place = PlaceOfEntry(entry, period);
    return block_of(place.block) + place.row * stride;
  }
};

// Floats hold the numbers of chosen entries, so a sequence may have no more positions than this.
inline constexpr size_t kMaxIndexedPositions = size_t{1} << 24;

// Chooses keys for consecutive rows of one sequence. The score of a finished key is the sum over
// the heads j of weights[j] * max(0, dot(query[j], key)); each of these sums is one chain in
// ascending order. Of equal scores the earlier key wins.
struct IndexerArgs {
  Tensor query;                  // [rows, heads * key width]
  Tensor weights;                // [rows, heads]
  std::span<const Tensor> keys;  // Blocks of the KV cache, with a key for each `period` positions.
  size_t period = 1;
  size_t first_position = 0;
  Tensor chosen;  // [rows, any]. It gets the numbers of the best keys, in ascending order.

  size_t KeysSeenBy(size_t row) const { return (first_position + row + 1) / period; }
  void CheckShapes() const {
    SLUICE_CHECK(query.rows == chosen.rows && weights.rows == chosen.rows);
    SLUICE_CHECK(query.cols == weights.cols * keys.front().cols && KeysSeenBy(0) > chosen.cols);
    SLUICE_CHECK(first_position + chosen.rows <= keys.size() * kKvBlockPositions);
  }
};

// Maps the bits of a score to an integer with the same order, in which -0 equals +0.
constexpr uint32_t RankOfScore(uint32_t bits) {
  return bits > 0x80000000 ? ~bits : bits | 0x80000000;
}

}  // namespace sluice
