#include "tools/maintenance/copy_check.h"

#include "weights/drives/read_job.h"

namespace sluice {

bool CopyIsIntact(const std::shared_ptr<Source>& source, const ShareFile* share, Work& work) {
  ReadJob job = {.source = source,
                 .share = share,
                 .memory = std::make_shared<Pages>(ChunkMap::kLargestStripeBytes)};
  for (; job.stripe < source->chunks.stripes().size() && !work.stopped; ++job.stripe) {
    const Stripe& stripe = source->chunks.stripes()[job.stripe];
    job.chunks = share != nullptr ? share->map[job.stripe].chunks : ChunkRun(0, stripe.chunks());
    job.memory_shift = -static_cast<int64_t>(stripe.pages.offset);
    if (Perform(job, nullptr, [](bool) {}).bad != 0) return false;
    work.done_bytes += stripe.BytesOf(job.chunks);
  }
  return true;
}

std::optional<bool> RemovePackedSpineIfDamaged(ModelFiles& files,
                                               const MaintenanceOptions& options) {
  const std::shared_ptr<Source> packed = files.packed_spine;
  if (!packed) return false;
  bool intact = true;
  const auto check = [&](size_t, Work& work) { intact = CopyIsIntact(packed, nullptr, work); };
  if (!RunWork(options.work(), "Checking the packed spine", 1, packed->file->size(), check))
    return std::nullopt;
  if (intact) return false;
  files.storage.Remove(PackedSpinePath(files.state));
  files.packed_spine = nullptr;
  return true;
}

}  // namespace sluice
