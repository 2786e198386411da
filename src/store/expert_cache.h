#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "checkpoint/kimi_tensors.h"
#include "io/pages.h"
#include "store/block.h"
#include "store/expert_scores.h"
#include "store/reader.h"

namespace sluice {

// For each layer its experts: none, or the same number as every other layer that has some.
using ExpertTable = std::vector<std::span<const ExpertTensors>>;

Block BlockOf(const ExpertTensors& expert);

struct ExpertMatrices {
  Matrix gate, up, down;
};

struct ExpertTraffic {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t bytes_read = 0;  // Of the experts themselves, without the rest of their end pages.
};

// Buffers of one expert each. Some keep the experts most worth keeping; the rest take reads.
// Not thread-safe.
class ExpertCache {
 public:
  ExpertCache(Reader& reader, Shards shards, ExpertTable table);

  size_t buffer_bytes() const { return buffer_bytes_; }
  size_t expert_count() const { return expert_count_; }
  size_t capacity() const { return capacity_; }
  const ExpertTable& table() const { return table_; }
  const ExpertTraffic& traffic() const { return traffic_; }

  // Keeps at most `capacity` experts. Frees what no longer fits, unless a request holds it.
  void Fit(size_t capacity, size_t read_buffers);

  // Tells it of a layer's routing: `top_k` experts for each row, best first.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k);

 private:
  friend class ExpertRequest;
  struct Entry {
    Pages memory;  // Empty unless the expert is kept.
    uint32_t pins = 0;
  };

  size_t Key(size_t layer, size_t expert) const { return layer * experts_per_layer_ + expert; }
  float Score(size_t key) const;
  std::optional<Pages> TakeBuffer(bool even_if_full);
  // Keeps the expert in `memory` if it beats the worst one kept.
  void Offer(size_t key, Pages memory);
  void ReturnBuffer(Pages memory);
  bool EvictBelow(float score);

  Reader& reader_;
  Shards shards_;
  ExpertTable table_;
  size_t experts_per_layer_ = 0;
  size_t expert_count_ = 0;
  size_t buffer_bytes_ = 0;

  size_t capacity_ = 0;
  size_t most_buffers_ = 0;
  size_t buffers_ = 0;
  std::vector<Pages> spare_;
  ExpertScores scores_;
  std::vector<Entry> entries_;               // By key.
  std::set<std::pair<float, size_t>> kept_;  // Score and key.
  ExpertTraffic traffic_;
};

// Some experts of one layer, pinned from now until each is released. Missing ones are read in the
// given order as buffers come free, so the first one not yet released always arrives. For that, a
// request that finds every buffer held by other requests takes one more.
class ExpertRequest {
 public:
  ExpertRequest(ExpertCache& cache, size_t layer, std::span<const uint32_t> experts);
  ~ExpertRequest();
  ExpertRequest(const ExpertRequest&) = delete;
  ExpertRequest& operator=(const ExpertRequest&) = delete;

  // `index` counts the requested experts. Empty while it is on its way; throws if its read failed.
  std::optional<ExpertMatrices> Get(size_t index) const;
  // Only after Get has returned it.
  void Release(size_t index);

 private:
  struct Item {
    uint32_t expert;
    Block block;
    bool pinned = false;  // It was in the cache.
    Pages memory;
    std::unique_ptr<Transfer> transfer;
  };

  ExpertRequest(ExpertCache& cache, size_t layer) : cache_(cache), layer_(layer) {}
  void StartReads();

  ExpertCache& cache_;
  size_t layer_;
  std::vector<Item> items_;
  std::vector<size_t> missing_;
  size_t started_ = 0;  // Of the missing.
  size_t held_buffers_ = 0;
};

}  // namespace sluice
