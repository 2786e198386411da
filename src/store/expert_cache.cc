#include "store/expert_cache.h"

#include <algorithm>
#include <limits>

namespace sluice {
namespace {

// A newcomer must be this much better: the expert that it would replace may be needed in this pass.
constexpr float kLead = 1.1f;

size_t WidestLayer(const ExpertTable& table) {
  size_t widest = 0;
  for (const auto& layer : table) widest = std::max(widest, layer.size());
  return widest;
}

}  // namespace

Block BlockOf(const ExpertTensors& expert) {
  const auto& [weights, scales] = expert;
  return Block({weights.gate, weights.up, weights.down, scales.gate, scales.up, scales.down});
}

ExpertCache::ExpertCache(Reader& reader, Shards shards, ExpertTable table)
    : reader_(reader),
      shards_(shards),
      table_(std::move(table)),
      experts_per_layer_(WidestLayer(table_)),
      scores_(table_.size(), experts_per_layer_),
      entries_(table_.size() * experts_per_layer_) {
  for (const auto& layer : table_) {
    for (const ExpertTensors& expert : layer) {
      buffer_bytes_ = std::max(buffer_bytes_, BlockOf(expert).memory_bytes());
      ++expert_count_;
    }
  }
}

float ExpertCache::Score(size_t key) const {
  return scores_(key / experts_per_layer_, key % experts_per_layer_);
}

void ExpertCache::Fit(size_t capacity, size_t read_buffers) {
  capacity_ = capacity;
  most_buffers_ = capacity + read_buffers;
  while (kept_.size() > capacity_ && EvictBelow(std::numeric_limits<float>::infinity())) {
  }
  for (; buffers_ > most_buffers_ && !spare_.empty(); --buffers_) spare_.pop_back();
}

void ExpertCache::Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k) {
  std::vector<size_t> keys;
  for (size_t key = Key(layer, 0); key < Key(layer + 1, 0); ++key) {
    if (entries_[key].memory.size() == 0) continue;
    kept_.erase({Score(key), key});
    keys.push_back(key);
  }
  scores_.Observe(layer, chosen, top_k);
  for (const size_t key : keys) kept_.emplace(Score(key), key);
}

std::optional<Pages> ExpertCache::TakeBuffer(bool even_if_full) {
  if (!spare_.empty()) {
    Pages memory = std::move(spare_.back());
    spare_.pop_back();
    return memory;
  }
  if (buffers_ >= most_buffers_ && !even_if_full) return std::nullopt;
  Pages memory(buffer_bytes_);
  ++buffers_;
  return memory;
}

void ExpertCache::ReturnBuffer(Pages memory) {
  if (buffers_ > most_buffers_) {
    --buffers_;
  } else {
    spare_.push_back(std::move(memory));
  }
}

bool ExpertCache::EvictBelow(float score) {
  for (auto worst = kept_.begin(); worst != kept_.end() && worst->first < score; ++worst) {
    Entry& entry = entries_[worst->second];
    if (entry.pins > 0) continue;
    ReturnBuffer(std::move(entry.memory));
    kept_.erase(worst);
    return true;
  }
  return false;
}

void ExpertCache::Offer(size_t key, Pages memory) {
  const bool already_kept = entries_[key].memory.size() != 0;
  if (already_kept || (kept_.size() >= capacity_ && !EvictBelow(Score(key) / kLead))) {
    ReturnBuffer(std::move(memory));
    return;
  }
  entries_[key].memory = std::move(memory);
  kept_.emplace(Score(key), key);
}

// Delegates, so that the destructor unpins if a buffer cannot be had.
ExpertRequest::ExpertRequest(ExpertCache& cache, size_t layer, std::span<const uint32_t> experts)
    : ExpertRequest(cache, layer) {
  items_.reserve(experts.size());
  for (const uint32_t expert : experts) {
    Item& item =
        items_.emplace_back(Item{.expert = expert, .block = BlockOf(cache.table_[layer][expert])});
    ExpertCache::Entry& entry = cache.entries_[cache.Key(layer, expert)];
    item.pinned = entry.memory.size() != 0;
    if (item.pinned) {
      ++entry.pins;
      ++cache.traffic_.hits;
    } else {
      missing_.push_back(items_.size() - 1);
    }
  }
  StartReads();
}

ExpertRequest::~ExpertRequest() {
  // From the last, so that no queued read starts while an earlier one is waited for.
  for (auto item = items_.rbegin(); item != items_.rend(); ++item) {
    if (item->pinned) --cache_.entries_[cache_.Key(layer_, item->expert)].pins;
    item->transfer.reset();
    if (item->memory.size() != 0) cache_.ReturnBuffer(std::move(item->memory));
  }
}

void ExpertRequest::StartReads() {
  // Enough to keep the drives busy. More would only take fresh pages where spare ones will do.
  constexpr size_t kMostHeld = 64;
  for (; started_ < missing_.size() && held_buffers_ < kMostHeld; ++started_) {
    std::optional<Pages> memory = cache_.TakeBuffer(/*even_if_full=*/held_buffers_ == 0);
    if (!memory) return;
    Item& item = items_[missing_[started_]];
    item.memory = std::move(*memory);
    ++held_buffers_;
    item.transfer = cache_.reader_.Start(item.block.Reads(cache_.shards_, item.memory.data()),
                                         Urgency::kNeeded);
    ++cache_.traffic_.misses;
    cache_.traffic_.bytes_read += item.block.tensor_bytes();
  }
}

std::optional<ExpertMatrices> ExpertRequest::Get(size_t index) const {
  const Item& item = items_[index];
  if (!item.pinned && !(item.transfer && item.transfer->Done())) return std::nullopt;
  const Pages& memory =
      item.pinned ? cache_.entries_[cache_.Key(layer_, item.expert)].memory : item.memory;
  const Weights matrix(item.block, memory.data());
  const auto& [weights, scales] = cache_.table_[layer_][item.expert];
  return ExpertMatrices{matrix(weights.gate, scales.gate), matrix(weights.up, scales.up),
                        matrix(weights.down, scales.down)};
}

void ExpertRequest::Release(size_t index) {
  Item& item = items_[index];
  const size_t key = cache_.Key(layer_, item.expert);
  if (item.pinned) {
    item.pinned = false;
    --cache_.entries_[key].pins;
    return;
  }
  SLUICE_CHECK(item.transfer && item.transfer->succeeded());
  item.transfer.reset();
  --held_buffers_;
  cache_.Offer(key, std::move(item.memory));
  StartReads();
}

}  // namespace sluice
