#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weights/store/expert_cache.h"

namespace sluice {

// Some experts of one layer, pinned from now until each is released. Missing ones are read in the
// given order as buffers come free, so the first one not yet released always arrives. For that, a
// request that finds every buffer held by others takes one more.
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
    bool asked = false;   // Its turn to be read has come.
    bool released = false;
    std::unique_ptr<Transfer> transfer;  // Before its turn, a guess's.
  };

  ExpertRequest(ExpertCache& cache, size_t layer) : cache_(cache), layer_(layer) {}
  size_t KeyOf(const Item& item) const { return cache_.policy_.Key(layer_, item.expert); }
  void StartReads();

  ExpertCache& cache_;
  size_t layer_;
  std::vector<Item> items_;
  std::vector<size_t> missing_;
  size_t asked_ = 0;         // Of the missing.
  size_t held_buffers_ = 0;  // By those.
};

}  // namespace sluice
