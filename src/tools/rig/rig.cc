#include "tools/rig/rig.h"

#include <algorithm>

#include "engine/scheduler/scheduler.h"
#include "tools/maintenance/share_layout.h"
#include "tools/rig/rig_shares.h"
#include "tools/synth/k3_config.h"

namespace sluice {
namespace {

std::vector<std::shared_ptr<SimulatedDrive>> MakeDrives(const RigOptions& options) {
  if (options.layers < 2 || options.layers > K3Extent().layers) {
    Fail(ErrorKind::kUsage, "the rig has from 2 to {} layers.", K3Extent().layers);
  }
  if (options.homes == 0 || options.homes > std::min(options.drives.size(), options.layers)) {
    Fail(ErrorKind::kUsage, "the rig's shards cannot lie on {} of {} drives.", options.homes,
         options.drives.size());
  }
  std::vector<std::shared_ptr<SimulatedDrive>> drives;
  drives.reserve(options.drives.size());
  for (const RigDrive& drive : options.drives) {
    drives.push_back(std::make_shared<SimulatedDrive>(drives.size(), drive.bytes_per_second));
  }
  return drives;
}

}  // namespace

Rig::Rig(const RigOptions& rig, EngineOptions options)
    : options_(rig),
      drives_(MakeDrives(rig)),
      storage_(rig.layers, {drives_.begin(), drives_.begin() + static_cast<ptrdiff_t>(rig.homes)}) {
  options.storage = &storage_;
  options.state_dir.clear();
  options.simulated_files = true;
  engine_.emplace(RigStorage::kFolder, std::move(options));
  const Sources& shards = engine_->store().shards();
  ThreadPool pool(CpuOptionsOf(engine_->options()).threads);
  for (const std::shared_ptr<Source>& shard : shards) {
    shard->sums = RigSums(*shard, *storage_.Unthrottled(*shard->file), pool);
  }
  Scheduler(*engine_).Plan(1);
  AddShares(shards);
}

double Rig::bytes_per_second() const {
  double sum = 0;
  for (const RigDrive& drive : options_.drives) sum += drive.bytes_per_second;
  return sum;
}

void Rig::AddShares(const Sources& shards) {
  Placement placement;
  std::vector<SurveyedDrive> surveyed;
  for (size_t d = 0; d < drives_.size(); ++d) {
    const auto folder = std::filesystem::path(RigStorage::kFolder) / std::to_string(d + 1);
    placement.folders.push_back({.path = folder});
    surveyed.push_back({.path = folder,
                        .device = d,
                        .folder = d,
                        .room_bytes = options_.drives[d].room_bytes.value_or(UINT64_MAX),
                        .together_bytes_per_second = options_.drives[d].bytes_per_second});
  }
  const RouteShape shape = engine_->runner().route_shape();
  const ShareLayout layout(
      shards, surveyed,
      {.experts = static_cast<double>(shape.top_k) / static_cast<double>(shape.experts),
       .spine = engine_->store().spine().plan().streamed_part()});
  layout.Update(placement);
  advice_ = placement.advice;

  for (size_t d = 0; d < drives_.size(); ++d) {
    const auto share = std::make_shared<Share>(Share{placement.folders[d].path});
    share_bytes_ += layout.BytesOf(placement.folders[d]);
    for (const std::shared_ptr<Source>& shard : shards) {
      ShareMap map(shard->chunks, placement.folders[d].CutOf(*shard));
      if (map.cut().empty()) continue;
      auto file = RigShareFile(shard->chunks, map, storage_.Unthrottled(*shard->file));
      shard->shares.push_back({share, OnDrive(std::move(file), drives_[d]), std::move(map)});
    }
  }
}

}  // namespace sluice
