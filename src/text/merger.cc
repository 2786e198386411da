#include "text/merger.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace sluice {
namespace {

constexpr auto kNoPair = static_cast<uint32_t>(kNoToken);
constexpr size_t kMaxMemos = 1 << 14;
// Up to here, scanning for the best pair beats keeping a heap.
constexpr size_t kMaxScannedBytes = 48;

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

  const auto size = static_cast<uint32_t>(piece.size());
  parts_.resize(size);
  for (uint32_t at = 0; at < size; ++at) parts_[at] = {.previous = at - 1, .next = at + 1};
  for (uint32_t at = 0; at < size; ++at) RatePair(piece, at);
  if (size <= kMaxScannedBytes) {
    MergeByScanning(piece);
  } else {
    MergeWithHeap(piece);
  }

  const size_t first_id = ids_.size();
  for (uint32_t at = 0; at < size; at = parts_[at].next) {
    ids_.push_back(tokens_.Find(piece.substr(at, parts_[at].next - at)));
  }
  memo = {.piece = piece, .first_id = first_id, .id_count = ids_.size() - first_id};
}

void Merger::MergeByScanning(std::string_view piece) {
  while (true) {
    uint64_t best = UINT64_MAX;
    for (uint32_t at = 0; at < piece.size(); ++at) best = std::min(best, Priority(at));
    if (best >> 32 == kNoPair) return;
    Join(piece, static_cast<uint32_t>(best));
  }
}

void Merger::MergeWithHeap(std::string_view piece) {
  const auto offer = [this](uint32_t at) {
    if (parts_[at].joined == kNoPair) return;
    heap_.push_back(Priority(at));
    std::push_heap(heap_.begin(), heap_.end(), std::greater<>());
  };
  for (uint32_t at = 0; at < piece.size(); ++at) offer(at);
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater<>());
    const uint64_t best = heap_.back();
    heap_.pop_back();
    const auto at = static_cast<uint32_t>(best);
    if (best != Priority(at)) continue;  // One of the two has been joined to another since.
    Join(piece, at);
    offer(at);
    if (at > 0) offer(parts_[at].previous);
  }
}

void Merger::Join(std::string_view piece, uint32_t at) {
  Part& absorbed = parts_[parts_[at].next];
  absorbed.joined = kNoPair;
  parts_[at].next = absorbed.next;
  if (absorbed.next < piece.size()) parts_[absorbed.next].previous = at;
  RatePair(piece, at);
  if (at > 0) RatePair(piece, parts_[at].previous);
}

void Merger::RatePair(std::string_view piece, uint32_t at) {
  const uint32_t next = parts_[at].next;
  parts_[at].joined =
      next < piece.size() ? tokens_.Find({piece.data() + at, parts_[next].next - at}) : kNoPair;
}

}  // namespace sluice
