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
#include "weights/store/prefetch_accuracy.h"

namespace sluice {

struct ExpertTraffic {
  uint64_t hits = 0;
  uint64_t misses = 0;
  // Of the missing experts themselves, without the rest of their end pages, and what was wasted.
  uint64_t bytes_read = 0;
  uint64_t prefetch_hits = 0;  // Misses whose read was asked for before their router ran.
  uint64_t wasted_bytes = 0;   // Read for wrong guesses.

  ExpertTraffic operator+(const ExpertTraffic& more) const;
  ExpertTraffic operator-(const ExpertTraffic& before) const;
};

// What an expert did when its layer was last routed.
enum class Firing : uint8_t { kIdle, kIdleAndKept, kHit, kMiss };

struct ExpertMatrices {
  Matrix gate, up, down;
};

// Buffers of one expert each. Some keep the experts most worth keeping; the rest take reads. A
// device's memory keeps further ones, under the same policy.
// ExpertRequest is how to get experts from it. Not thread-safe.
class ExpertCache {
 public:
  // `shards` and `memory` must outlive the cache.
  ExpertCache(Reader& reader, const Sources& shards, ExpertTable table, BackendMemory& memory);

  size_t buffer_bytes() const { return buffer_bytes_; }
  // Of an expert on the device.
  uint64_t slot_bytes() const {
    return DeviceBlock::MaxBytes(Device::Of(memory_), buffer_bytes_, 3);
  }
  size_t expert_count() const { return expert_count_; }
  size_t experts_per_layer() const { return experts_per_layer_; }
  // These two count the device's experts too.
  size_t capacity() const { return capacity_ + device_capacity_; }
  size_t size() const { return policy_.size(); }
  size_t device_capacity() const { return device_capacity_; }
  size_t device_size() const { return on_device_.size(); }
  const ExpertTable& table() const { return table_; }
  const ExpertTraffic& traffic() const { return traffic_; }
  std::vector<Firing> Firings(size_t layer) const;

  // The others are other machines' to read, so it guesses at none of them.
  void Own(SpotRange spots) { owned_ = spots; }
  bool owns(uint32_t expert) const { return owned_.Has(expert); }

  // Keeps at most `capacity` experts on the host. Frees what no longer fits, unless a request holds
  // it.
  void Fit(size_t capacity, size_t read_buffers);
  // Likewise.
  void FitDevice(size_t capacity);

  // Tells it of a layer's routing, as ExpertScores takes that.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
               std::span<const size_t> sequences = {});

  // Whether a guess at the layer's experts, for a pass of so many rows, is worth its product.
  bool WantsPrefetch(size_t layer, size_t rows);
  // `experts` are distinct, the likeliest first. Those that are likely enough are read while the
  // drives have nothing else to do. The next request takes them over or cancels them.
  void Prefetch(size_t layer, size_t rows, std::span<const uint32_t> experts);

 private:
  friend class ExpertRequest;
  using Transfers = std::map<uint32_t, std::unique_ptr<Transfer>>;  // By expert.
  struct OpenPrefetch {
    size_t layer = 0;
    size_t rows = 0;
    std::vector<uint32_t> experts;
    Transfers transfers;
  };

  // Scores the open guess, and returns its reads of `needed` experts.
  Transfers SettlePrefetch(size_t layer, std::span<const uint32_t> needed);
  void DropPrefetch() { SettlePrefetch(table_.size(), {}); }
  std::unique_ptr<Transfer> StartRead(const Block& block, Pages memory, Urgency urgency);

  // How many experts should be read ahead of their use.
  size_t Depth() const;
  // Empty if every buffer is in use, by a request or by the back end. With `even_if_full` it then
  // waits for the back end, or takes one buffer too many.
  std::optional<Pages> TakeBuffer(bool even_if_full);
  const MlpWeights& WeightsOf(size_t key) const {
    return table_[key / experts_per_layer_][key % experts_per_layer_];
  }
  // Of an expert that is kept, or else in `memory`.
  ExpertMatrices MatricesOf(size_t key, const Block& block, Pages* memory);
  // Keeps the expert in `memory` if the policy wants it.
  void Offer(size_t key, Pages memory);
  void MoveToDevice(size_t key);
  void Forget(size_t key);
  void ReturnBuffer(Pages memory);
  // Takes back its buffer as soon as no read is writing to it.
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
  size_t buffers_ = 0;
  std::vector<FencedPages> spare_;  // In the order of their fences.
  std::vector<std::unique_ptr<Transfer>> retired_;
  CachePolicy policy_;
  std::vector<Pages> kept_;  // By key, as are the next two.
  std::vector<Firing> fired_;
  std::map<size_t, DeviceBlock> on_device_;
  PrefetchAccuracy record_;
  OpenPrefetch prefetch_;
  ExpertTraffic traffic_;
  // Since the pass's first routing.
  size_t last_layer_ = SIZE_MAX;
  Stopwatch pass_watch_;
  double waited_before_pass_ = 0;
};

}  // namespace sluice
