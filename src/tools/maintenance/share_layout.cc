#include "tools/maintenance/share_layout.h"

#include <algorithm>
#include <limits>

#include <fmt/ranges.h>

#include "base/units.h"

namespace sluice {
namespace {

// The smallest speedup for which shares are written anew, or more space is advised.
constexpr double kWorthwhileGain = 1.05;

}  // namespace

ShareLayout::ShareLayout(const Sources& sources, std::span<const SurveyedDrive> drives,
                         const ReadDemand& demand)
    : sources_(sources), surveyed_(drives) {
  for (const SurveyedDrive& drive : drives) {
    drives_.push_back({drive.together_bytes_per_second, static_cast<double>(drive.room_bytes)});
  }
  for (const std::shared_ptr<Source>& source : sources) {
    const size_t home = FirstOnDevice(source->file->device());
    const bool gives_spine = demand.packed_spine == nullptr || demand.packed_spine == source.get();
    for (const auto& [use, fraction] : {std::pair(Use::kExpert, demand.experts),
                                        std::pair(Use::kSpine, gives_spine ? demand.spine : 0)}) {
      double bytes = 0;
      for (const Stripe& stripe : source->chunks.stripes()) {
        bytes += stripe.use == use ? static_cast<double>(stripe.pages.bytes) : 0;
      }
      if (bytes * fraction == 0) continue;
      loads_.push_back({home, use, bytes, bytes * fraction});
      load_sources_.push_back(source.get());
    }
  }
}

size_t ShareLayout::FirstOnDevice(uint64_t device) const {
  return std::ranges::find(surveyed_, device, &SurveyedDrive::device) - surveyed_.begin();
}

double ShareLayout::Rate(const SharePlan& plan) const {
  double bytes = 0;
  for (const Load& load : loads_) bytes += load.bytes_per_token;
  // Folders on one device are one drive, which the first of them stands for.
  std::vector<PlannedDrive> devices(drives_.size());
  SharePlan merged(loads_.size(), std::vector<Arc>(drives_.size()));
  for (size_t d = 0; d < drives_.size(); ++d) {
    const size_t first = FirstOnDevice(surveyed_[d].device);
    devices[first].bytes_per_second += drives_[d].bytes_per_second;
    for (size_t i = 0; i < loads_.size(); ++i) {
      merged[i][first].length = std::min(merged[i][first].length + plan[i][d].length, Arc::kWhole);
    }
  }
  return bytes == 0 ? 0 : bytes / SecondsPerToken(devices, loads_, merged);
}

uint64_t ShareLayout::BytesOf(const Placement::Folder& folder) const {
  uint64_t bytes = 0;
  for (const std::shared_ptr<Source>& source : sources_) {
    const Cut cut = folder.CutOf(*source);
    if (!cut.empty()) bytes += ShareMap(source->chunks, cut).file_bytes();
  }
  return bytes;
}

SharePlan ShareLayout::PlanOf(const Placement& placement) const {
  SharePlan plan(loads_.size(), std::vector<Arc>(drives_.size()));
  for (size_t d = 0; d < drives_.size(); ++d) {
    const std::optional<size_t> folder = surveyed_[d].folder;
    if (!folder || *folder >= placement.folders.size()) continue;
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (loads_[i].home == d) continue;
      plan[i][d] = placement.folders[*folder].CutOf(*load_sources_[i]).Of(loads_[i].use);
    }
  }
  return plan;
}

Placement ShareLayout::WithCuts(Placement placement, const SharePlan& plan) const {
  for (size_t d = 0; d < drives_.size(); ++d) {
    const std::optional<size_t> folder = surveyed_[d].folder;
    if (!folder) continue;
    std::map<std::string, Cut>& cuts = placement.folders[*folder].cuts;
    cuts.clear();
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (plan[i][d].length == 0) continue;
      Cut& cut = cuts[load_sources_[i]->name];
      (loads_[i].use == Use::kExpert ? cut.experts : cut.spine) = plan[i][d];
    }
  }
  return placement;
}

// Plans new cuts. Headers and whole chunks take a little more space than the plan's fractions, so
// it plans again with less space until the files fit.
Placement ShareLayout::FreshCuts(const Placement& placement) const {
  std::vector<PlannedDrive> drives = drives_;
  for (;;) {
    Placement fresh = WithCuts(placement, PlanShares(drives, loads_));
    bool fits = true;
    for (size_t d = 0; d < drives.size(); ++d) {
      const std::optional<size_t> folder = surveyed_[d].folder;
      const auto bytes = static_cast<double>(folder ? BytesOf(fresh.folders[*folder]) : 0);
      if (bytes <= drives_[d].room_bytes) continue;
      drives[d].room_bytes *= 0.999 * drives_[d].room_bytes / bytes;
      fits = false;
    }
    if (fits) return fresh;
  }
}

// Whether the cuts of `placement` fit their drives, and cover only weights that are to be shared.
bool ShareLayout::IsUsable(const Placement& placement) const {
  const Placement understood = WithCuts(placement, PlanOf(placement));
  return std::ranges::all_of(surveyed_, [&](const SurveyedDrive& drive) {
    if (!drive.folder) return true;
    const Placement::Folder& folder = placement.folders[*drive.folder];
    return folder.cuts == understood.folders[*drive.folder].cuts &&
           BytesOf(folder) <= drive.room_bytes;
  });
}

void ShareLayout::Update(Placement& placement) const {
  Placement fresh = FreshCuts(placement);
  const bool keep = placement.planned && IsUsable(placement) &&
                    (!placement.finished || RateOf(fresh) < kWorthwhileGain * RateOf(placement));
  if (!keep) placement = std::move(fresh);
  placement.planned = true;
  placement.advice = Advice(placement);
}

std::string ShareLayout::Advice(const Placement& placement) const {
  std::vector<PlannedDrive> roomy = drives_;
  for (PlannedDrive& drive : roomy) drive.room_bytes = std::numeric_limits<double>::max();
  const SharePlan best = PlanShares(roomy, loads_);
  if (Rate(best) < kWorthwhileGain * RateOf(placement)) return "";

  std::vector<std::string> wants;
  for (size_t d = 0; d < drives_.size(); ++d) {
    double missing = -drives_[d].room_bytes;
    for (size_t i = 0; i < loads_.size(); ++i) missing += best[i][d].fraction() * loads_[i].bytes;
    if (missing <= 0) continue;
    wants.push_back(fmt::format(
        fmt::runtime(surveyed_[d].folder ? "{} more in {}" : "a share of {} on the drive of {}"),
        FormatSize(static_cast<uint64_t>(missing)), surveyed_[d].path.string()));
  }
  if (wants.empty()) return "";
  return fmt::format("With {}, the drives would give {} instead of {}.", fmt::join(wants, ", "),
                     FormatRate(Rate(best)), FormatRate(RateOf(placement)));
}

}  // namespace sluice
