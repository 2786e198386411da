#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "io/pages.h"
#include "store/block.h"
#include "store/reader.h"
#include "store/spine_plan.h"

namespace sluice {

// The weights that every row uses, as blocks in their order of use. What fits stays in memory; the
// rest is read ahead of the block last asked for. Not thread-safe.
class Spine {
 public:
  Spine(Reader& reader, Shards shards, std::vector<Block> blocks);
  ~Spine();

  size_t least_bytes() const;
  uint64_t tensor_bytes() const;
  // What each pass reads under the present plan.
  uint64_t streamed_tensor_bytes() const;
  const SpinePlan& plan() const { return plan_; }
  // Of all reads begun so far.
  uint64_t bytes_read() const { return bytes_read_; }

  // Frees what no longer fits. Until Load or Get, it takes no new memory.
  void Fit(size_t allowance_bytes);

  // Reads the resident blocks in the background, and returns the bytes that have arrived.
  size_t Load();

  // Empty while the block is on its way. The weights stay until the next call of Get or Fit.
  // Asking for an earlier block than before gives up what was read ahead.
  std::optional<Weights> Get(size_t block);

 private:
  struct Resident {
    Pages memory;
    std::unique_ptr<Transfer> transfer;
  };
  struct Streamed {
    size_t block;
    size_t ring_offset;
    std::unique_ptr<Transfer> transfer;
  };

  std::unique_ptr<Transfer> StartRead(size_t block, std::byte* memory);
  void StartResident(size_t block);
  size_t NextStreamed(size_t from) const;
  std::optional<size_t> RoomInRing(size_t bytes) const;
  void ReadAhead(size_t from);
  template <typename Fn>
  auto ForgettingFailedReads(const Fn& fn);

  Reader& reader_;
  Shards shards_;
  std::vector<Block> blocks_;
  std::vector<size_t> sizes_;
  size_t allowance_bytes_ = 0;
  SpinePlan plan_;
  std::vector<std::optional<Resident>> resident_;
  Pages ring_;
  std::deque<Streamed> window_;  // Consecutive streamed blocks.
  uint64_t bytes_read_ = 0;
};

}  // namespace sluice
