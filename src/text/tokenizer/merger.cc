#include "text/tokenizer/merger.h"

#include <algorithm>
#include <bit>

namespace sluice {
namespace {

constexpr size_t kMaxMemos = 1 << 14;

// Orders pairs by the id that they make and then by offset. kNoToken comes last.
uint64_t PackPair(TokenId id, uint32_t at) {
  return uint64_t{static_cast<uint32_t>(id)} << 32 | at;
}
TokenId PairId(uint64_t pair) { return static_cast<TokenId>(pair >> 32); }
uint32_t PairOffset(uint64_t pair) { return static_cast<uint32_t>(pair); }

}  // namespace

Merger::Merger(const TokenTable& tokens, size_t text_bytes)
    : tokens_(tokens), memos_(std::min(kMaxMemos, std::bit_ceil(text_bytes / 64 + 1))) {
  ids_.reserve(text_bytes / 4);
}

// A text repeats its rare words, such as names and identifiers, and those are the costly ones.
void Merger::RecallOrMerge(std::string_view piece) {
  Memo& memo = memos_[(TokenTable::Hash(piece) >> 48) & (memos_.size() - 1)];
  if (memo.piece == piece) {
    for (size_t i = 0; i < memo.id_count; ++i) ids_.push_back(ids_[memo.first_id + i]);
    return;
  }
  const size_t first_id = ids_.size();
  Merge(piece);
  memo = {.piece = piece, .first_id = first_id, .id_count = ids_.size() - first_id};
}

void Merger::Merge(std::string_view piece) {
  const auto size = static_cast<uint32_t>(piece.size());
  const auto find = [&](uint32_t first, uint32_t end) {
    return end <= size ? tokens_.Find({piece.data() + first, end - first}) : kNoToken;
  };

  // One more part, which ends past the piece, stands in for the last one's neighbour.
  parts_.resize(size + 1);
  parts_[size].next = size + 1;
  const size_t leaves = std::bit_ceil(size);
  pairs_.assign(2 * leaves, PackPair(kNoToken, 0));
  for (uint32_t at = 0; at < size; ++at) {
    parts_[at] = {.previous = at - 1, .next = at + 1, .id = find(at, at + 1)};
    pairs_[leaves + at] = PackPair(find(at, at + 2), at);
  }
  for (size_t i = leaves - 1; i > 0; --i) pairs_[i] = std::min(pairs_[2 * i], pairs_[2 * i + 1]);

  while (PairId(pairs_[1]) != kNoToken) {
    const uint32_t at = PairOffset(pairs_[1]);
    Part& part = parts_[at];
    const uint32_t absorbed = part.next;
    part.id = PairId(pairs_[1]);
    part.next = parts_[absorbed].next;
    parts_[part.next].previous = at;

    SetPair(absorbed, kNoToken);
    SetPair(at, find(at, parts_[part.next].next));
    if (at > 0) SetPair(part.previous, find(part.previous, part.next));
  }
  for (uint32_t at = 0; at < size; at = parts_[at].next) ids_.push_back(parts_[at].id);
}

void Merger::SetPair(uint32_t at, TokenId id) {
  uint64_t* const nodes = pairs_.data();
  uint64_t best = PackPair(id, at);
  for (size_t i = pairs_.size() / 2 + at; i > 0; i /= 2) {
    nodes[i] = best;
    best = std::min(best, nodes[i ^ 1]);
  }
}

}  // namespace sluice
