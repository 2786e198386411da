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
#include "weights/store/spine.h"
#include "weights/store/spine_keeper.h"

namespace sluice {

enum class Packing {
  kAuto,    // The spine is packed, and kept on disk where there is room.
  kMemory,  // Packed anew at each start.
  kOff,
};

struct StoreOptions {
  std::optional<uint64_t> spine_cache_bytes;   // Raised to the largest block.
  std::optional<uint64_t> expert_cache_bytes;  // Besides the buffers that take reads.
  Packing packing = Packing::kAuto;
  bool holds_spine = true;  // Otherwise it serves only experts.
  bool prefetch = true;
  bool use_shares = true;
  bool keep_on_device = true;  // Otherwise a GPU gets all weights from the host, as it needs them.
  IoTimeouts timeouts;
};

// What a store has to do with besides its weights.
struct StoreSetting {
  Storage* storage = &SystemStorage();
  std::optional<StateDir> state;  // Absent: nothing derived is read or written.
  CpuOptions cpu;                 // For packing.
  Warner warn = [](const std::string&) {};
  BackendMemory* memory = &BackendMemory::Host();  // Supplies the buffers; never null.
  std::shared_ptr<ThreadPool> helpers;             // For checksums.
  Sources shards;  // The catalog's shards with their checksums. Empty: reads are not checked.
};

// What a store should get ready for.
struct PassOutline {
  size_t uses_per_layer = 0;  // Choices of an expert.
  bool many_tiles = false;
};

// All weights, wherever they are now. One thread uses it.
class Store {
 public:
  Store(Catalog catalog, const StoreOptions& options, StoreSetting setting = {});
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // The host's part.
  const Spine& spine() const { return spine_; }
  ExpertCache& experts() { return experts_; }
  const ExpertCache& experts() const { return experts_; }
  Reader& reader() { return reader_; }
  const Sources& shards() const { return shards_; }
  const StoreOptions& options() const { return options_; }
  // What `sluice place` said that more room would buy.
  const std::string& advice() const { return advice_; }

  // The least of the host's memory that it can work in.
  uint64_t min_bytes() const;
  // Shares out its memory anew. In each tier the spine comes first: every token uses each of its
  // bytes.
  void Fit(const MemorySize& allowance, const PassOutline& pass = {});

  // As Spine's Load, Get and Peek, over both tiers.
  Spine::Progress LoadSpine();
  std::optional<Weights> GetSpine(size_t block);
  std::optional<Weights> PeekSpine(size_t block) const;

  // Does a short piece of writing the packed spine, if that is due.
  Spine::Progress WriteSpine();

  // Reads small BF16 or F32 tensors now, as floats, one after another. They are not kept.
  std::vector<float> ReadFloats(std::span<const TensorRef> tensors);

 private:
  void AttachDerived(const StateDir& state);
  std::span<const Block> SpineBlocks() const {
    return std::span(catalog_.spine).first(options_.holds_spine ? catalog_.spine.size() : 0);
  }
  void FitDevice();
  void FitHost();
  // How many experts the options let it keep.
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
