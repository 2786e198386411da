// The cache of routed experts: owns their buffers, reads the missing ones and prefetches predicted
// ones. The model gets experts from it through an ExpertRequest. Which experts stay is decided in
// cache_policy.h, and which predictions are read in prefetch_accuracy.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/offload/device_block.h"
#include "base/stopwatch.h"
#include "weights/drives/reader.h"
#include "weights/safetensors/expert_spot.h"
#include "weights/store/cache_policy.h"
#include "weights/store/catalog.h"
#include "weights/store/expert_slabs.h"
#include "weights/store/prefetch_accuracy.h"

namespace sluice {

// Counters of the cache's work since it was made.
struct ExpertTraffic {
  uint64_t hits = 0;
  uint64_t misses = 0;
  // The bytes of the missed experts, not rounded up to pages, plus `wasted_bytes`.
  uint64_t bytes_read = 0;
  uint64_t prefetch_hits = 0;  // Misses whose read a prefetch had started.
  uint64_t wasted_bytes = 0;   // The bytes prefetched for experts that were not needed.

  ExpertTraffic operator+(const ExpertTraffic& more) const;
  ExpertTraffic operator-(const ExpertTraffic& before) const;
};

// What an expert did when its layer was last routed.
enum class ExpertActivity : uint8_t { kIdle, kIdleAndKept, kHit, kMiss };

struct ExpertMatrices {
  Matrix gate, up, down;
};

// Each buffer holds one expert. Some hold cached experts, and the rest take reads. A discrete GPU
// caches further experts under the same policy. The Store owns the cache. Not thread-safe.
class ExpertCache {
 public:
  // `shards` and `memory` must outlive the cache.
  ExpertCache(Reader& reader, const Sources& shards, ExpertTable table, BackendMemory& memory);

  size_t buffer_bytes() const { return buffer_bytes_; }
  // The GPU memory that one cached expert takes.
  uint64_t slot_bytes() const {
    return DeviceBlock::MaxBytes(Device::Of(memory_), buffer_bytes_, 3);
  }
  size_t expert_count() const { return expert_count_; }
  size_t experts_per_layer() const { return experts_per_layer_; }
  // capacity() and size() count the experts on the host and on the GPU together.
  size_t capacity() const { return capacity_ + device_capacity_; }
  size_t size() const { return policy_.size(); }
  size_t device_capacity() const { return device_capacity_; }
  size_t device_size() const { return on_device_.size(); }
  const ExpertTable& table() const { return table_; }
  const ExpertTraffic& traffic() const { return traffic_; }
  // What each of the layer's experts did when it was last routed, for the server's metrics.
  std::vector<ExpertActivity> LayerActivity(size_t layer) const;

  // With expert parallelism, names this rank's experts. No others are prefetched.
  void Own(SpotRange spots) { owned_ = spots; }
  bool owns(uint32_t expert) const { return owned_.Has(expert); }

  // Sets how many experts the host caches, and how many more buffers take reads. Evicts those that
  // no longer fit, unless a request has pinned them.
  void Fit(size_t capacity, size_t read_buffers);
  // Sets how many experts the GPU caches, and evicts the unpinned ones that no longer fit.
  void FitDevice(size_t capacity);

  // Reports a layer's routing to the policy. ExpertScores::Observe describes the arguments.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
               std::span<const size_t> sequences = {});

  // Whether predicting the layer's experts, for a pass of `rows`, is worth the router's matmul.
  bool WantsPrefetch(size_t layer, size_t rows);
  // Takes a prediction of the layer's `experts`, which are distinct and sorted likeliest first.
  // Those that are likely enough are read while the drives have nothing else to do, in buffers that
  // no request is waiting for. The next ExpertRequest takes those reads over or cancels them.
  void Prefetch(size_t layer, size_t rows, std::span<const uint32_t> experts);

 private:
  friend class ExpertRequest;
  using Transfers = std::map<uint32_t, std::unique_ptr<Transfer>>;  // By expert.
  struct PendingPrefetch {
    size_t layer = 0;
    size_t rows = 0;
    std::vector<uint32_t> experts;
    size_t next_rank = 0;  // The experts before this one are being read, or were passed over.
    Transfers transfers;
  };

  // Scores the pending prediction against the `needed` experts of `layer`. Returns its reads of
  // those, and cancels the others.
  Transfers ResolvePrefetch(size_t layer, std::span<const uint32_t> needed);
  void StartPrefetches();
  void DropPrefetch() { ResolvePrefetch(table_.size(), {}); }
  std::unique_ptr<Transfer> StartRead(const Block& block, Pages memory, Urgency urgency,
                                      size_t rows);

  // Whether the current pass has spent a noticeable part of its time waiting for the drives.
  bool Starved() const;
  // How many missing experts a request may have in buffers before it has used them.
  size_t MaxReadAhead() const;
  // Returns nothing if every buffer is in use, by a request or by the back end. With `even_if_full`
  // it instead waits for the back end, or allocates one buffer over the limit.
  std::optional<Pages> TakeBuffer(bool even_if_full);
  const MlpWeights& WeightsOf(size_t key) const {
    return table_[key / experts_per_layer_][key % experts_per_layer_];
  }
  // The views of the expert that is in `memory`, or of the cached one if `memory` is null.
  ExpertMatrices MatricesOf(size_t key, const Block& block, Pages* memory);
  // Caches the expert that is in `memory` if the policy admits it, or else takes the buffer back.
  void Offer(size_t key, Pages memory);
  void MoveToDevice(size_t key, std::optional<DeviceBlock> replaced);
  // Frees the buffer of an expert that the policy has evicted. If the expert was on the GPU, it
  // returns that block instead, for the caller to reuse or drop.
  std::optional<DeviceBlock> FreeEvicted(size_t key);
  Pages AllocateBuffer();
  void ReturnBuffer(Pages memory);
  // Frees the buffers of slabs that were given up, with their experts, as far as none is pinned.
  void FreeGivenUpBuffers();
  // Takes back the slab buffers of hung reads that have returned, and frees their replacements.
  void ReclaimHungBuffers();
  // Cancels `transfer`, and takes its buffer back as soon as no read is writing to it.
  void Retire(std::unique_ptr<Transfer> transfer);

  Reader& reader_;
  const Sources& shards_;
  ExpertTable table_;
  BackendMemory& memory_;
  SpotRange owned_;
  size_t experts_per_layer_ = 0;
  size_t expert_count_ = 0;
  size_t buffer_bytes_ = 0;

  size_t capacity_ = 0;
  size_t device_capacity_ = 0;
  size_t read_buffers_ = 0;
  size_t buffers_ = 0;                // The number of buffers allocated, in any use.
  std::optional<ExpertSlabs> slabs_;  // Absent if each buffer is an allocation of its own.
  std::vector<FencedPages> spare_;    // Free buffers, in the order of their fences.
  std::vector<std::unique_ptr<Transfer>> retired_;  // Cancelled, with reads still under way.
  CachePolicy policy_;
  std::vector<Pages> kept_;  // The host's cached experts. This and the next two go by key.
  std::vector<ExpertActivity> activity_;
  std::map<size_t, DeviceBlock> on_device_;
  PrefetchAccuracy accuracy_;
  PendingPrefetch prefetch_;
  size_t unstarted_reads_ = 0;  // The misses of all requests that still wait for a buffer.
  ExpertTraffic traffic_;
  // These measure how much of the current pass, from its first routing on, has waited for reads.
  size_t last_layer_ = SIZE_MAX;
  Stopwatch pass_watch_;
  double waited_before_pass_ = 0;
};

}  // namespace sluice
