// Reads small tensors, or single rows of a table that stays on the drives, ahead of their use. They
// are read with the whole chunks around them, so that they can be checked, and are not cached.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "weights/drives/reader.h"
#include "weights/safetensors/tensor_ref.h"

namespace sluice {

// Tensors are numbered in the order in which they are added, and must be taken in that order.
class Lookup {
 public:
  // The buffers take about this much at most, unless one tensor is larger.
  static constexpr size_t kBufferBytes = 4'000'000;

  // Both must outlive the lookup.
  Lookup(Reader& reader, const Sources& shards) : reader_(reader), shards_(shards) {}

  // Starts reading `tensors`, as far as the buffers reach. Returns the number of the first.
  size_t Add(std::span<const TensorRef> tensors);

  // These wait for `count` tensors from number `first` on, and return their elements end to end.
  // Earlier tensors are forgotten. Floats takes F32, BF16 and E4M3, and Integers takes I64.
  std::vector<float> Floats(size_t first, size_t count);
  std::vector<int64_t> Integers(size_t first, size_t count);

 private:
  struct Batch {
    size_t first;
    std::vector<size_t> offsets;  // Where each tensor lies in the transfer's buffer.
    std::unique_ptr<Transfer> transfer;
  };

  void StartBatches();
  // Waits for tensor `number`. Its bytes are valid until the next call.
  const std::byte* Await(size_t number);

  Reader& reader_;
  const Sources& shards_;
  std::vector<TensorRef> tensors_;
  size_t started_ = 0;
  std::deque<Batch> batches_;
};

}  // namespace sluice
