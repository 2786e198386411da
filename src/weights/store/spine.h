#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "backend/memory.h"
#include "weights/drives/reader.h"
#include "weights/store/block_packer.h"
#include "weights/store/packed_spine.h"
#include "weights/store/spine_plan.h"
#include "weights/store/spine_stream.h"

namespace sluice {

// The weights that every row uses, as blocks in their order of use. What fits stays in memory; the
// rest is read ahead of the block last asked for. Not thread-safe.
//
// With a packed file, all blocks come from it. Without, resident blocks are packed as they are
// read, and the others stream as published. If it is rounded, those are rounded each time.
class Spine {
 public:
  struct Progress {
    double fraction_done = 0;
    bool done = false;
    bool waiting = false;  // For the drives.
  };

  enum class Home : uint8_t {
    kHost,
    kOwed,  // To a device, which has yet to ask for it with Lend.
    kDevice,
  };

  // `packing` is absent to keep BF16, which no rounded block can be. Buffers come from
  // `memory`. That, `shards` and `blocks` must outlive the spine.
  Spine(Reader& reader, const Sources& shards, std::span<const Block> blocks,
        const std::optional<CpuOptions>& packing, BackendMemory& memory);

  // `on_failure` is told if the file cannot be read, after which the shards are.
  void UseFile(PackedSpine file, std::function<void()> on_failure);
  const PackedSpine* file() const { return file_ ? &*file_ : nullptr; }

  bool packed() const { return packing_.has_value(); }
  bool rounded() const { return rounded_; }
  size_t min_bytes() const {
    return (memory_.kind() == MemoryKind::kDiscrete ? 2 : 1) * largest_bytes_ + packing_bytes_;
  }
  size_t memory_bytes() const;
  std::span<const BlockSizes> sizes() const { return sizes_; }
  const SpinePlan& plan() const { return plan_; }
  // What each pass reads under the present plan, without the rest of the end pages.
  uint64_t streamed_tensor_bytes() const;
  // Likewise, of all reads begun so far.
  uint64_t bytes_read() const { return bytes_read_; }

  // Frees what no longer fits. Until Load or Get, it takes no new memory. The plan keeps to
  // `cap_bytes` too, or to one block.
  void Fit(size_t allowance_bytes, size_t cap_bytes);

  // Of each block. Only the host's are planned for. One that returns to it needs a call of Fit.
  void SetHomes(std::span<const Home> homes);
  // An owed block, as it would be resident; empty while it is on its way. It stays until the next
  // call that is not const.
  std::optional<Weights> Lend(size_t block);

  // Does a short piece of reading the resident blocks.
  Progress Load();

  // For writing the file: any block, packed, or null while reads are under way. KeepPacked ends
  // that, and keeps the block if it is resident.
  const PackedBlock* Pack(size_t block);
  void KeepPacked();

  // Empty while the block is on its way, or if it is not the host's. The weights stay until the
  // next call of Get or Fit. Asking for an earlier block than before gives up what was read ahead.
  std::optional<Weights> Get(size_t block);
  // Empty unless it is resident and has arrived.
  std::optional<Weights> Peek(size_t block) const;

 private:
  struct Resident {
    std::unique_ptr<Transfer> transfer;  // Null if it was packed here.
    PackedBlock packed;                  // Only the layout, if it comes from the file.
  };
  struct Packing {
    size_t block;
    std::unique_ptr<BlockPacker> packer;
    std::optional<PackedBlock> result;
  };

  // Beside the plan: for packing, and for blocks on their way to the device.
  size_t BufferBytes() const;
  void Replan();
  void SetStreamedSizes();
  uint64_t StoredBytes(size_t block) const;
  std::unique_ptr<Transfer> StartRead(size_t block, Pages memory);
  PackedBlock* StepPacking(size_t block);
  std::optional<Weights> RoundAnew(size_t block);
  // Takes a resident or owed block a step further. True if it is there.
  bool Fetch(size_t block);
  template <typename Fn>
  auto Recovering(const Fn& fn) -> decltype(fn());

  Reader& reader_;
  const Sources& shards_;
  std::span<const Block> blocks_;
  std::optional<CpuOptions> packing_;
  bool rounded_ = false;
  BackendMemory& memory_;
  std::optional<PackedSpine> file_;
  std::function<void()> on_file_failure_;

  std::vector<BlockSizes> sizes_;
  std::vector<Home> homes_;
  bool plan_is_stale_ = false;
  size_t largest_bytes_ = 0;
  size_t packing_bytes_ = 0;
  size_t allowance_bytes_ = 0;
  size_t cap_bytes_ = 0;
  SpinePlan plan_;

  std::vector<std::optional<Resident>> resident_;
  std::optional<Packing> in_packing_;
  SpineStream stream_;
  uint64_t bytes_read_ = 0;
};

}  // namespace sluice
