// The weight store, from which the model gets all of its weights, whether they are now on a GPU, in
// the host's memory or on the drives. It owns the spine, the expert cache and the reader, and
// divides its memory among them. Start here to read this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weights/drives/reader.h"
#include "weights/drives/state_dir.h"
#include "weights/store/catalog.h"
#include "weights/store/device_spine.h"
#include "weights/store/expert_cache.h"
#include "weights/store/lookup.h"
#include "weights/store/spine.h"
#include "weights/store/spine_keeper.h"

namespace sluice {

enum class Packing {
  kAuto,    // The spine is packed, and kept on disk where there is room.
  kMemory,  // The spine is packed anew at each start.
  kOff,     // The spine stays BF16.
};

struct StoreOptions {
  // A limit on the spine's memory on the host. It is raised to the largest block if it is less.
  std::optional<uint64_t> spine_cache_bytes;
  // A limit on the cached experts, not counting the buffers that take reads.
  std::optional<uint64_t> expert_cache_bytes;
  Packing packing = Packing::kAuto;
  bool holds_spine = true;  // If false, the store serves only experts.
  bool prefetch = true;
  bool use_shares = true;
  bool keep_on_device = true;  // If false, a GPU caches no weights.
  IoTimeouts timeouts;
};

// What a store uses of its surroundings. `storage` and `memory` must outlive the store.
struct StoreSetting {
  Storage* storage = &SystemStorage();
  std::optional<StateDir> state;  // If absent, no derived file is read or written.
  CpuOptions cpu;                 // The threads and instruction set for packing.
  Warner warn = [](const std::string&) {};
  BackendMemory* memory = &BackendMemory::Host();  // Supplies the buffers; never null.
  std::shared_ptr<ThreadPool> helpers;             // Threads that help to check what was read.
  // The catalog's shards with their checksums. If it is empty, reads are not checked.
  Sources shards;
};

// The coming pass, as far as it affects how the store divides its memory.
struct PassOutline {
  size_t uses_per_layer = 0;  // The pass's rows times the experts that each chooses.
  bool many_tiles = false;    // The pass uses each block for several tiles of rows.
};

// Only one thread may call the store and its parts.
class Store {
 public:
  Store(Catalog catalog, const StoreOptions& options, StoreSetting setting = {});
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // The host's part of the spine.
  const Spine& spine() const { return spine_; }
  ExpertCache& experts() { return experts_; }
  const ExpertCache& experts() const { return experts_; }
  Reader& reader() { return reader_; }
  const Sources& shards() const { return shards_; }
  const StoreOptions& options() const { return options_; }
  void set_prefetch(bool prefetch) { options_.prefetch = prefetch; }
  // What `sluice place` said that more room on the drives would gain. It may be empty.
  const std::string& advice() const { return advice_; }

  // The smallest allowance of the host's memory that Fit accepts.
  uint64_t min_bytes() const;
  // Divides `allowance` anew among the spine, the expert cache and the read buffers. On the host
  // and on the GPU the spine comes before the cache, since every token uses each of its bytes.
  void Fit(const MemorySize& allowance, const PassOutline& pass = {});

  // These work like Spine's Load, Get and its two Peeks, over the host and the GPU together.
  Spine::Progress LoadSpine();
  std::optional<Weights> GetSpine(size_t block);
  std::optional<Weights> PeekSpine(size_t block);

  // Does a short step of writing the packed spine's file, if it needs writing.
  Spine::Progress WriteSpine();

  // The result must not outlive the store.
  Lookup NewLookup() { return {reader_, shards_}; }
  // These two make a lookup, and wait for all of it.
  std::vector<float> ReadFloats(std::span<const TensorRef> tensors);
  std::vector<int64_t> ReadIntegers(const TensorRef& tensor);

 private:
  // Opens the packed spine and the shares that `state` records.
  void AttachDerived(const StateDir& state);
  std::span<const Block> SpineBlocks() const {
    return std::span(catalog_.spine).first(options_.holds_spine ? catalog_.spine.size() : 0);
  }
  void FitDevice();
  void FitHost();
  // How many experts the options allow the cache to hold.
  size_t MaxExperts() const;

  Catalog catalog_;
  StoreOptions options_;
  StoreSetting setting_;
  Sources shards_;
  Reader reader_;
  Spine spine_;
  std::optional<SpineKeeper> keeper_;
  std::optional<DeviceSpine> device_spine_;
  ExpertCache experts_;
  MemorySize allowance_;
  PassOutline pass_;
  std::string advice_;
};

}  // namespace sluice
