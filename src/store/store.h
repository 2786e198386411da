#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "store/block.h"
#include "store/expert_cache.h"
#include "store/reader.h"
#include "store/spine.h"

namespace sluice {

// A model's weights, as the store sees them.
struct Catalog {
  std::vector<Block> spine;  // In the order of use.
  ExpertTable experts;
};

struct StoreOptions {
  std::optional<uint64_t> spine_cache_bytes;   // Raised to Spine::least_bytes.
  std::optional<uint64_t> expert_cache_bytes;  // Besides the buffers that take reads.
  size_t reader_threads = 4;
};

// All weights, wherever they are now. One thread uses it; the shards must outlive it.
class Store {
 public:
  Store(Shards shards, Catalog catalog, const StoreOptions& options);

  Spine& spine() { return spine_; }
  ExpertCache& experts() { return experts_; }
  Reader& reader() { return reader_; }

  // The least memory that it can work in.
  uint64_t least_bytes() const;
  // Shares out its memory anew. The spine comes first: every token uses each of its bytes.
  void Fit(uint64_t allowance_bytes);

  // Reads small BF16 or F32 tensors now, as floats, one after another. They are not kept.
  std::vector<float> ReadFloats(std::span<const TensorRef> tensors);

 private:
  Shards shards_;
  StoreOptions options_;
  Reader reader_;
  Spine spine_;
  ExpertCache experts_;
};

}  // namespace sluice
