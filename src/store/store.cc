#include "store/store.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace sluice {
namespace {

// One in use and one on its way at the least; at best all of a token's experts in one layer of K3.
constexpr size_t kFewestReadBuffers = 2;
constexpr size_t kMostReadBuffers = 16;

void AppendFloats(const std::byte* bytes, const TensorRef& tensor, std::vector<float>& floats) {
  SLUICE_CHECK(tensor.dtype != DType::kU8);
  static_assert(std::endian::native == std::endian::little);
  const size_t width = tensor.element_bytes();
  for (size_t i = 0; i < tensor.elements(); ++i) {
    uint16_t halves[2] = {};  // BF16 is the high half of a float.
    if (width == 2) {
      std::memcpy(&halves[1], bytes + 2 * i, 2);
    } else {
      std::memcpy(halves, bytes + 4 * i, 4);
    }
    floats.push_back(std::bit_cast<float>(halves));
  }
}

}  // namespace

Store::Store(Shards shards, Catalog catalog, const StoreOptions& options)
    : shards_(shards),
      options_(options),
      reader_(options.reader_threads),
      spine_(reader_, shards, std::move(catalog.spine)),
      experts_(reader_, shards, std::move(catalog.experts)) {}

uint64_t Store::least_bytes() const {
  return spine_.least_bytes() + kFewestReadBuffers * experts_.buffer_bytes();
}

void Store::Fit(uint64_t allowance_bytes) {
  SLUICE_CHECK(allowance_bytes >= least_bytes());
  const uint64_t buffer_bytes = std::max<uint64_t>(experts_.buffer_bytes(), 1);
  const size_t read_buffers = std::min<uint64_t>(
      kMostReadBuffers, kFewestReadBuffers + (allowance_bytes - least_bytes()) / 4 / buffer_bytes);
  uint64_t left = allowance_bytes - read_buffers * experts_.buffer_bytes();

  const uint64_t spine_cap = options_.spine_cache_bytes.value_or(left);
  spine_.Fit(std::clamp<uint64_t>(spine_cap, spine_.least_bytes(), left));
  // What is left beside a spine that had to stream is less than one block: too little to matter.
  const bool spine_wants_more = spine_.plan().streamed_bytes > 0 && spine_cap >= left;
  left = spine_wants_more ? 0 : left - spine_.plan().memory_bytes();

  const uint64_t cache_bytes = std::min(left, options_.expert_cache_bytes.value_or(left));
  experts_.Fit(std::min<uint64_t>(cache_bytes / buffer_bytes, experts_.expert_count()),
               read_buffers);
}

std::vector<float> Store::ReadFloats(std::span<const TensorRef> tensors) {
  const Block block({tensors.begin(), tensors.end()});
  const Pages memory(block.memory_bytes());
  reader_.Start(block.Reads(shards_, memory.data()), Urgency::kNeeded)->Wait();
  std::vector<float> floats;
  floats.reserve(block.tensor_bytes() / 2);
  for (const TensorRef& tensor : tensors) {
    AppendFloats(memory.data() + block.OffsetOf(tensor), tensor, floats);
  }
  return floats;
}

}  // namespace sluice
