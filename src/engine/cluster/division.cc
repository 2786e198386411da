#include "engine/cluster/division.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/ranges.h>

#include "base/error.h"

namespace sluice::cluster {
namespace {

[[noreturn]] void RefuseRanges(std::span<const SpotRange> held) {
  std::vector<std::string> ranges;
  for (const SpotRange& each : held) ranges.push_back(each.Text());
  Fail(ErrorKind::kCluster,
       "the ranks hold the experts {}, but in their order they must cover 0-100. Reorder them, or "
       "`sluice pull --experts` the rest.",
       fmt::join(ranges, ", "));
}

}  // namespace

std::vector<SpotRange> DivideExperts(std::span<const double> weights,
                                     std::span<const SpotRange> held) {
  std::vector<SpotRange> ranges;
  for (uint32_t begin = 0; ranges.size() < held.size(); begin = ranges.back().end) {
    const size_t rank = ranges.size();
    const uint32_t min_end =
        std::max(begin, rank + 1 < held.size() ? held[rank + 1].begin : kSpots);
    const uint32_t max_end = std::ranges::min(held.subspan(rank), {}, &SpotRange::end).end;
    if (begin < held[rank].begin || min_end > max_end) RefuseRanges(held);
    const std::span<const double> rest = weights.subspan(rank);
    const double part =
        rest.front() > 0 ? rest.front() / std::accumulate(rest.begin(), rest.end(), 0.0) : 0;
    ranges.push_back(
        {begin, std::clamp(begin + static_cast<uint32_t>(std::lround(part * (kSpots - begin))),
                           min_end, max_end)});
  }
  return ranges;
}

}  // namespace sluice::cluster
