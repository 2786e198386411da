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

// The tier above a Spine. A block that the device keeps leaves the host. The others stay there, and
// visit the device only for passes that would otherwise send them once for each tile.
class DeviceSpine {
 public:
  // The arguments must outlive it.
  DeviceSpine(Device& device, Spine& host, std::span<const Block> blocks)
      : device_(device), host_(host), blocks_(blocks), kept_(blocks.size()) {}

  // Whether Load or Get gave up on a block that turned out larger than planned. Plan again then.
  bool plan_is_stale() const { return plan_is_stale_; }
  // What it keeps, and the room for visits.
  uint64_t memory_bytes() const { return plan_.memory_bytes(); }

  // Frees what no longer fits.
  void Plan(uint64_t allowance_bytes, bool with_visits);
  // Once the plan's room is free: takes from the host what is there, and tells it of the rest.
  void Settle();

  // These three are as Spine's.
  Spine::Progress Load();
  std::optional<Weights> Get(size_t block);
  std::optional<Weights> Peek(size_t block) const;

 private:
  std::vector<BlockSizes> Sizes(uint64_t max_visitor_bytes) const;
  // False if it is larger than planned.
  bool Keep(size_t block, const Weights& weights);
  // Takes a block that is to be kept a step further. False while it is on its way.
  bool Promote(size_t block);
  void TellHost();
  // Starts sending the block, if there is room.
  void Invite(size_t block, const Weights& weights);
  std::optional<Weights> Visit(size_t block);

  Device& device_;
  Spine& host_;
  std::span<const Block> blocks_;
  bool plan_is_stale_ = false;

  uint64_t allowance_bytes_ = 0;
  std::vector<BlockSizes> sizes_;
  SpinePlan plan_;
  std::vector<std::optional<DeviceBlock>> kept_;
  std::map<size_t, DeviceBlock> visitors_;
};

}  // namespace sluice
