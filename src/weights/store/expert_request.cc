#include "weights/store/expert_request.h"

namespace sluice {

// This constructor delegates, so that the destructor unpins the experts if an allocation throws.
ExpertRequest::ExpertRequest(ExpertCache& cache, size_t layer, std::span<const uint32_t> experts,
                             size_t rows)
    : ExpertRequest(cache, layer) {
  rows_ = rows;
  cache.ReclaimHungBuffers();
  ExpertCache::Transfers prefetched = cache.ResolvePrefetch(layer, experts);
  cache.traffic_.prefetch_hits += prefetched.size();
  items_.reserve(experts.size());
  for (const uint32_t expert : experts) {
    Item& item =
        items_.emplace_back(Item{.expert = expert, .block = BlockOf(cache.table_[layer][expert])});
    item.pinned = cache.policy_.kept(KeyOf(item));
    if (item.pinned) {
      cache.policy_.Pin(KeyOf(item));
      ++cache.traffic_.hits;
      continue;
    }
    missing_.push_back(items_.size() - 1);
    ++cache.unstarted_reads_;
    if (auto prefetch = prefetched.extract(expert)) item.transfer = std::move(prefetch.mapped());
  }
  StartReads();
}

ExpertRequest::~ExpertRequest() {
  // Cancel from the last, so that no drive begins a read that is about to be cancelled.
  for (auto item = items_.rbegin(); item != items_.rend(); ++item) {
    if (item->pinned) cache_.policy_.Unpin(KeyOf(*item));
    if (item->transfer) cache_.Retire(std::move(item->transfer));
  }
  cache_.unstarted_reads_ -= missing_.size() - asked_;
  cache_.FreeGivenUpBuffers();
}

void ExpertRequest::StartReads() {
  const size_t max_held = cache_.MaxReadAhead();
  for (; asked_ < missing_.size() && held_buffers_ < max_held; ++asked_) {
    Item& item = items_[missing_[asked_]];
    if (item.transfer) {
      item.transfer->Prioritize();
    } else if (!item.released) {
      std::optional<Pages> memory = cache_.TakeBuffer(/*even_if_full=*/held_buffers_ == 0);
      if (!memory) return;
      item.transfer = cache_.StartRead(item.block, std::move(*memory), Urgency::kNeeded, rows_);
    }
    item.asked = true;
    --cache_.unstarted_reads_;
    held_buffers_ += item.released ? 0 : 1;
    ++cache_.traffic_.misses;
    cache_.traffic_.bytes_read += item.block.tensor_bytes();
  }
  cache_.StartPrefetches();
}

std::optional<ExpertMatrices> ExpertRequest::Get(size_t index) {
  return Confirm(index) ? GetUnchecked(index) : std::nullopt;
}

std::optional<ExpertMatrices> ExpertRequest::GetUnchecked(size_t index) {
  const Item& item = items_[index];
  if (item.pinned) return cache_.MatricesOf(KeyOf(item), item.block, nullptr);
  if (!item.transfer || !item.transfer->Arrived()) return std::nullopt;
  ExpertMatrices matrices = cache_.MatricesOf(KeyOf(item), item.block, &item.transfer->memory());
  matrices.gate.pending_checks = matrices.up.pending_checks = matrices.down.pending_checks =
      item.transfer->pending_checks();
  return matrices;
}

bool ExpertRequest::Confirm(size_t index) {
  const Item& item = items_[index];
  return item.pinned || (item.transfer && item.transfer->Done());
}

void ExpertRequest::Release(size_t index) {
  Item& item = items_[index];
  item.released = true;
  if (std::exchange(item.pinned, false)) {
    cache_.policy_.Unpin(KeyOf(item));
    return;
  }
  SLUICE_CHECK(item.transfer && item.transfer->succeeded());
  cache_.Offer(KeyOf(item), std::exchange(item.transfer, nullptr)->TakeMemory());
  held_buffers_ -= item.asked ? 1 : 0;
  StartReads();
}

}  // namespace sluice
