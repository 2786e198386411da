// How the model gets the experts that a layer's router chose: it asks for all of them at once,
// computes each as it arrives, and releases it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weights/store/expert_cache.h"

namespace sluice {

// The experts are pinned from construction until each is released. Missing ones are read in the
// given order as buffers come free, so the first one not yet released always arrives. To guarantee
// that, a request that finds every buffer held by others allocates one more.
//
// The cache must outlive the request, and only the cache's thread may call it.
class ExpertRequest {
 public:
  // `rows` are those of the pass that needs the experts.
  ExpertRequest(ExpertCache& cache, size_t layer, std::span<const uint32_t> experts,
                size_t rows = SIZE_MAX);
  ~ExpertRequest();
  ExpertRequest(const ExpertRequest&) = delete;
  ExpertRequest& operator=(const ExpertRequest&) = delete;

  // Returns the matrices of `experts[index]`, or nothing while it is being read. Throws kIo if the
  // read failed.
  std::optional<ExpertMatrices> Get(size_t index);
  // Returns them as Get does, but leaves their checksums to the matmuls that read them. Whatever is
  // computed from them counts only if Confirm then returns true.
  std::optional<ExpertMatrices> GetUnchecked(size_t index);
  // Makes the checks that are left. If it returns false, the expert is being read again.
  bool Confirm(size_t index);
  // Ends the use of an expert for which Get or Confirm has succeeded. One that was read is
  // offered to the cache.
  void Release(size_t index);
  // Starts as many further reads as there are free buffers. Release does that too, but a back end
  // that reads weights in place frees a buffer only later.
  void StartReads();
  // Whether no read waits for a buffer, so that all will arrive even if none is released.
  bool all_started() const { return asked_ == missing_.size(); }

 private:
  struct Item {
    uint32_t expert;
    Block block;
    bool pinned = false;  // It was a cache hit, and is not released yet.
    bool asked = false;   // Its turn to be read has come.
    bool released = false;
    std::unique_ptr<Transfer> transfer;  // Until `asked`, this can only be a prefetch's read.
  };

  ExpertRequest(ExpertCache& cache, size_t layer) : cache_(cache), layer_(layer) {}
  size_t KeyOf(const Item& item) const { return cache_.policy_.Key(layer_, item.expert); }

  ExpertCache& cache_;
  size_t layer_;
  size_t rows_ = 0;
  std::vector<Item> items_;
  std::vector<size_t> missing_;  // The indices in `items_` of the cache misses.
  size_t asked_ = 0;             // How many of the misses have had their turn to be read.
  size_t held_buffers_ = 0;      // How many of those are not released yet.
};

}  // namespace sluice
