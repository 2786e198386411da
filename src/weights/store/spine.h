// The spine in the host's memory. The spine is the weights that every token uses, which are all but
// the routed experts and the embedding, as blocks in their order of use. The blocks that fit stay
// resident, and the rest are streamed from the drives ahead of each pass.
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

// If there is a packed file, all blocks come from it. Otherwise resident blocks are packed as they
// are read, and the others stream as published, or are rounded to int8 again in each pass if the
// spine is rounded. The Store owns the spine. Not thread-safe.
class Spine {
 public:
  struct Progress {
    double fraction_done = 0;
    bool done = false;
    bool waiting = false;  // Nothing more can be done until a read ends.
  };

  // Which memory a block belongs in.
  enum class Tier : uint8_t {
    kHost,
    kAwaitingUpload,  // The GPU's, but DeviceSpine has yet to take it with GetForUpload.
    kDevice,
  };

  // Without `packing` the blocks stay BF16, so none may be marked as rounded. Buffers come from
  // `memory`. All references and `blocks` must outlive the spine.
  Spine(Reader& reader, const Sources& shards, std::span<const Block> blocks,
        const std::optional<CpuOptions>& packing, BackendMemory& memory);

  // Reads from `file` from now on. If that fails, the spine goes back to the shards, and calls
  // `on_failure`.
  void UseFile(PackedSpine file, std::function<void()> on_failure);
  const PackedSpine* file() const { return file_ ? &*file_ : nullptr; }

  bool packed() const { return packing_.has_value(); }
  bool rounded() const { return rounded_; }
  // The smallest allowance that Fit accepts.
  size_t min_bytes() const {
    return (memory_.kind() == MemoryKind::kDiscrete ? 2 : 1) * largest_bytes_ + packing_bytes_;
  }
  size_t memory_bytes() const;
  std::span<const BlockSizes> sizes() const { return sizes_; }
  const SpinePlan& plan() const { return plan_; }
  // The bytes that each pass reads under the present plan, not rounded up to pages.
  uint64_t streamed_tensor_bytes() const;
  // The bytes of all reads begun so far, not rounded up to pages.
  uint64_t bytes_read() const { return bytes_read_; }

  // Plans for `allowance_bytes`, and frees what no longer fits. It takes no new memory until Load
  // or Get. The plan also keeps within `cap_bytes`, or within one block if that is larger.
  void Fit(size_t allowance_bytes, size_t cap_bytes);

  // Sets the tier of each block. Only the host's blocks are planned for, so call Fit after one has
  // returned to the host.
  void SetTiers(std::span<const Tier> tiers);
  // Returns a block that is awaiting its upload, in the form in which it would be resident, or
  // nothing while it is being read. The weights stay valid until the next call that is not const.
  std::optional<Weights> GetForUpload(size_t block);

  // Does a short step of loading the resident blocks. Call it until it reports that it is done.
  Progress Load();

  // For writing the packed file: returns `block` packed, or null while reads are under way. Call
  // KeepPacked when done with it, which keeps the block if it is resident and otherwise frees it.
  const PackedBlock* Pack(size_t block);
  void KeepPacked();

  // Returns the block's weights, or nothing while it is being read or if it is not the host's. They
  // stay valid until the next call of Get or Fit. Asking for an earlier block than before gives up
  // what was read ahead.
  std::optional<Weights> Get(size_t block);
  // Returns the block's weights if it is resident and has arrived. It starts no read.
  std::optional<Weights> Peek(size_t block) const;
  // Returns the block's weights if it is streamed and has been read ahead. They stay valid as those
  // of Get do.
  std::optional<Weights> PeekStreamed(size_t block);

 private:
  struct Resident {
    std::unique_ptr<Transfer> transfer;  // Null if the block was packed in this process.
    PackedBlock packed;                  // Holds only the layout if the block comes from the file.
  };
  struct Packing {
    size_t block;
    std::unique_ptr<BlockPacker> packer;
    std::optional<PackedBlock> result;
  };

  // The memory needed besides the plan's, for packing and for blocks that await their upload.
  size_t BufferBytes() const;
  void Replan();
  void SetStreamedSizes();
  // The bytes that reading the block takes, from the packed file or else from the shards.
  uint64_t StoredBytes(size_t block) const;
  std::unique_ptr<Transfer> StartRead(size_t block, Pages memory);
  // Advances the packing of `block`, and abandons that of any other. Returns null until it is done.
  PackedBlock* StepPacking(size_t block);
  // A block's size is known only once it is packed, and a unified GPU's buffers cannot shrink. So
  // it is packed in ordinary memory, and this then moves it into a buffer of the right size.
  void MoveToBackend(PackedBlock& block);
  // Rounds a streamed block to int8 as it is read, since there is no file that holds it so.
  std::optional<Weights> RoundForOnePass(size_t block);
  // Advances the loading of a block that is resident or awaits its upload. True once it is there.
  bool Fetch(size_t block);
  template <typename Fn>
  auto WithRecovery(const Fn& fn) -> decltype(fn());

  Reader& reader_;
  const Sources& shards_;
  std::span<const Block> blocks_;
  std::optional<CpuOptions> packing_;
  bool rounded_ = false;
  BackendMemory& memory_;
  std::optional<PackedSpine> file_;
  std::function<void()> on_file_failure_;

  std::vector<BlockSizes> sizes_;
  std::vector<Tier> tiers_;
  bool plan_is_stale_ = false;
  size_t largest_bytes_ = 0;  // The most that any block can take, packed or not.
  size_t packing_bytes_ = 0;  // The most that packing takes besides the block's final buffer.
  size_t allowance_bytes_ = 0;
  size_t cap_bytes_ = 0;
  SpinePlan plan_;

  std::vector<std::optional<Resident>> resident_;
  std::optional<Packing> in_packing_;
  SpineStream stream_;
  uint64_t bytes_read_ = 0;
};

}  // namespace sluice
