// The part of the spine that lives on a discrete GPU, as a tier above the host's Spine. A block
// that is resident on the GPU leaves the host. The others stay there, and are streamed to the GPU
// whole only for passes that would otherwise upload them once for each tile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backend/offload/device_block.h"
#include "weights/store/spine.h"

namespace sluice {

// Only the thread that uses the Spine may call it.
class DeviceSpine {
 public:
  // The arguments must outlive this object.
  DeviceSpine(Device& device, Spine& host, std::span<const Block> blocks)
      : device_(device), host_(host), blocks_(blocks), resident_(blocks.size()) {}

  // Whether Load or Get gave up on a block that turned out larger than planned. The caller must
  // then call Plan again.
  bool plan_is_stale() const { return plan_is_stale_; }
  // The GPU memory for the resident blocks and the streamed ones.
  uint64_t memory_bytes() const { return plan_.memory_bytes(); }

  // Chooses the resident blocks, and frees those that no longer fit. With `stream_blocks` it also
  // sets room aside for uploading the others.
  void Plan(uint64_t allowance_bytes, bool stream_blocks);
  // Uploads the planned blocks that the host has in memory, and tells it which are still wanted.
  // Call it after Plan, once the planned GPU memory is free.
  void UploadLoadedBlocks();

  // These three work like the Spine's functions of the same names, over both tiers.
  Spine::Progress Load();
  std::optional<Weights> Get(size_t block);
  std::optional<Weights> Peek(size_t block) const;

 private:
  // Each block's sizes on the GPU. One above `max_streamed_bytes` gets no room for streaming.
  std::vector<BlockSizes> Sizes(uint64_t max_streamed_bytes) const;
  // Uploads the block to stay. Returns false, and does nothing, if it is larger than planned.
  bool MakeResident(size_t block, const Weights& weights);
  // Advances the read and upload of a block that is planned to be resident. Returns false until it
  // is on the GPU, and true at once for any other block.
  bool Promote(size_t block);
  void UpdateHostTiers();
  // Starts uploading a streamed block, if there is room for it.
  void StartUpload(size_t block, const Weights& weights);
  // Gets `block` from the host, and starts uploading it and the next one that is not resident.
  // Returns the GPU's copy if there was room for one, and otherwise the host's.
  std::optional<Weights> GetStreamed(size_t block);

  Device& device_;
  Spine& host_;
  std::span<const Block> blocks_;
  bool plan_is_stale_ = false;

  uint64_t allowance_bytes_ = 0;
  std::vector<BlockSizes> sizes_;
  SpinePlan plan_;
  std::vector<std::optional<DeviceBlock>> resident_;
  // The GPU's copies of the current and next streamed blocks.
  std::map<size_t, DeviceBlock> streamed_;
};

}  // namespace sluice
