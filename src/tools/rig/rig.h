// The rig: an engine with a model's full geometry and random weights, on simulated drives, with
// shares as `sluice place` would plan them. Scheduling, checksums and arithmetic are real.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "tools/rig/rig_storage.h"

namespace sluice {

struct RigDrive {
  double bytes_per_second = 0;
  std::optional<uint64_t> room_bytes;  // The free space for shares. Absent if there is no limit.
};

struct RigOptions {
  std::optional<size_t> layers;  // By default all.
  std::vector<RigDrive> drives;
  size_t homes = 1;             // The shards are split over the first `homes` drives.
  std::filesystem::path model;  // A folder with its config.json. If it is empty, the model is K3.
};

// Owns the engine, its storage and the simulated drives.
class Rig {
 public:
  // Throws kUsage for options that make no sense.
  Rig(const RigOptions& rig, EngineOptions options);

  Engine& engine() { return *engine_; }
  double bytes_per_second() const;  // The sum over all drives.
  uint64_t share_bytes() const { return share_bytes_; }
  // Says what more space for shares would gain; empty if nothing.
  const std::string& advice() const { return advice_; }

 private:
  void AddShares(const Sources& shards);

  RigOptions options_;
  std::vector<std::shared_ptr<SimulatedDrive>> drives_;
  RigStorage storage_;
  uint64_t share_bytes_ = 0;
  std::string advice_;
  std::optional<Engine> engine_;
};

}  // namespace sluice
