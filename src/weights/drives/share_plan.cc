#include "weights/drives/share_plan.h"

#include <algorithm>
#include <numeric>

namespace sluice {
namespace {

// A drive holds this much more than it reads, so that it can take over from one that slows down.
// Four drives can then make up for one of them falling to a quarter.
constexpr double kOverlap = 1.25;

// The fraction of a load that each drive reads if all finish together, except that none reads more
// than its entry in `limits`. The limit of the load's home must be 1.
std::vector<double> Fractions(std::span<const PlannedDrive> drives,
                              std::span<const double> limits) {
  std::vector<double> fractions(drives.size());
  std::vector<bool> capped(drives.size());
  for (bool settled = false; !settled;) {
    double left = 1, rate = 0;
    for (size_t d = 0; d < drives.size(); ++d) {
      capped[d] ? left -= limits[d] : rate += drives[d].bytes_per_second;
    }
    settled = true;
    for (size_t d = 0; d < drives.size(); ++d) {
      fractions[d] = capped[d] ? limits[d] : left * (drives[d].bytes_per_second / rate);
      if (fractions[d] <= limits[d]) continue;
      capped[d] = true;
      settled = false;
    }
  }
  return fractions;
}

// The arc of one load for each drive, where `limits` has the fraction that each has room for.
std::vector<Arc> ArcsFor(std::span<const PlannedDrive> drives, std::vector<double> limits,
                         size_t home) {
  limits[home] = 1;
  const std::vector<double> read = Fractions(drives, limits);
  std::vector<double> spare(drives.size());
  for (size_t d = 0; d < drives.size(); ++d) {
    if (d != home) spare[d] = std::min(limits[d], kOverlap * read[d]) - read[d];
  }
  // What a share holds beyond its part overlaps the home's part as far as that goes, and then the
  // next share's.
  const double all_spare = std::accumulate(spare.begin(), spare.end(), 0.0);
  const double apart = all_spare <= read[home] ? 1 : read[home] / all_spare;
  const auto units = [](double fraction) { return static_cast<uint32_t>(fraction * Arc::kWhole); };
  std::vector<Arc> arcs(drives.size());
  uint32_t begin = 0;
  for (size_t d = 0; d < drives.size(); ++d) {
    if (d == home || units(read[d] + spare[d]) == 0) continue;
    arcs[d] = {begin % Arc::kWhole, units(read[d] + spare[d])};
    begin += units(read[d] + apart * spare[d]);
  }
  return arcs;
}

}  // namespace

SharePlan PlanShares(std::span<const PlannedDrive> drives, std::span<const Load> loads) {
  SharePlan plan(loads.size(), std::vector<Arc>(drives.size()));
  std::vector<double> rooms;
  for (const PlannedDrive& drive : drives) rooms.push_back(drive.room_bytes);
  for (const Use use : {Use::kSpine, Use::kExpert}) {
    std::vector<double> limits(drives.size());
    for (size_t d = 0; d < drives.size(); ++d) {
      double elsewhere = 1;
      for (const Load& load : loads)
        elsewhere += load.use == use && load.home != d ? load.bytes : 0;
      limits[d] = std::clamp(rooms[d] / elsewhere, 0.0, 1.0);
    }
    for (size_t i = 0; i < loads.size(); ++i) {
      if (loads[i].use != use) continue;
      plan[i] = ArcsFor(drives, limits, loads[i].home);
      for (size_t d = 0; d < drives.size(); ++d) rooms[d] -= plan[i][d].fraction() * loads[i].bytes;
    }
  }
  return plan;
}

double SecondsPerToken(std::span<const PlannedDrive> drives, std::span<const Load> loads,
                       const SharePlan& plan) {
  double seconds = 0;
  for (size_t i = 0; i < loads.size(); ++i) {
    const size_t home = loads[i].home;
    std::vector<double> limits;
    for (const Arc& arc : plan[i]) limits.push_back(arc.fraction());
    limits[home] = 1;
    seconds +=
        loads[i].bytes_per_token * Fractions(drives, limits)[home] / drives[home].bytes_per_second;
  }
  return seconds;
}

}  // namespace sluice
