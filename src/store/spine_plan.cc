#include "store/spine_plan.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>

#include "base/error.h"

namespace sluice {
namespace {

// The largest first, since the ring must hold twice the largest that streams. Blocks of about one
// size are spread over the pass, so that the drives work while resident ones are computed.
std::vector<size_t> KeepingOrder(std::span<const size_t> sizes) {
  const size_t grain = *std::max_element(sizes.begin(), sizes.end()) / 64 + 1;
  const auto key = [&](size_t block) {
    // Any stretch of the multiples of the golden ratio covers the circle evenly.
    return std::tuple(sizes[block] / grain, static_cast<uint32_t>(block * 0x9e3779b9));
  };
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return key(a) > key(b); });
  return order;
}

// One block in use, and one on its way.
size_t FullRingBytes(std::span<const size_t> sizes, const std::vector<bool>& resident) {
  size_t largest = 0;
  for (size_t block = 0; block < sizes.size(); ++block) {
    if (!resident[block]) largest = std::max(largest, sizes[block]);
  }
  return 2 * largest;
}

}  // namespace

SpinePlan PlanSpine(std::span<const size_t> sizes, size_t allowance_bytes) {
  SLUICE_CHECK(allowance_bytes >= *std::max_element(sizes.begin(), sizes.end()));
  const size_t total = std::accumulate(sizes.begin(), sizes.end(), size_t{0});
  SpinePlan plan = {.resident = std::vector<bool>(sizes.size(), true), .resident_bytes = total};
  const auto fits = [&] {
    return plan.resident_bytes + FullRingBytes(sizes, plan.resident) <= allowance_bytes;
  };
  const auto keep = [&](size_t block, bool resident) {
    plan.resident[block] = resident;
    plan.resident_bytes += resident ? sizes[block] : -sizes[block];
  };

  // Give up blocks from the end of the order until the rest fit, then take back what still does.
  const std::vector<size_t> order = KeepingOrder(sizes);
  size_t kept = order.size();
  while (kept > 0 && !fits()) keep(order[--kept], false);
  for (const size_t block : std::span(order).subspan(kept)) {
    keep(block, true);
    if (!fits()) keep(block, false);
  }
  plan.streamed_bytes = total - plan.resident_bytes;
  plan.ring_bytes =
      std::min(FullRingBytes(sizes, plan.resident), allowance_bytes - plan.resident_bytes);
  return plan;
}

}  // namespace sluice
