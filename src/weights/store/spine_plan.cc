#include "weights/store/spine_plan.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>

#include "base/error.h"

namespace sluice {
namespace {

// The order in which blocks become resident. The largest come first, since the stream's buffers
// take twice the largest streamed block. Blocks of about one size are spread over the pass, so that
// the drives work while resident ones are computed.
std::vector<size_t> KeepingOrder(std::span<const BlockSizes> sizes) {
  if (sizes.empty()) return {};
  const size_t grain = std::ranges::max(sizes, {}, &BlockSizes::published).published / 64 + 1;
  const auto key = [&](size_t block) {
    // Any stretch of the multiples of the golden ratio covers the circle evenly.
    return std::tuple(sizes[block].published / grain, static_cast<uint32_t>(block * 0x9e3779b9));
  };
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t block) { return sizes[block].elsewhere; });
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return key(a) > key(b); });
  return order;
}

size_t LargestStreamed(std::span<const BlockSizes> sizes, const std::vector<bool>& streamed) {
  size_t largest = 0;
  for (size_t block = 0; block < sizes.size(); ++block) {
    if (streamed[block]) largest = std::max(largest, sizes[block].streamed);
  }
  return largest;
}

}  // namespace

SpinePlan PlanSpine(std::span<const BlockSizes> sizes, size_t allowance_bytes) {
  SpinePlan plan = {.streamed = std::vector<bool>(sizes.size())};
  for (const BlockSizes& size : sizes) {
    plan.resident.push_back(!size.elsewhere);
    (size.elsewhere ? plan.elsewhere_bytes : plan.resident_bytes) += size.resident;
  }
  // There must be room for one streamed block in use and one being read.
  const auto fits = [&] {
    return plan.resident_bytes + 2 * LargestStreamed(sizes, plan.streamed) <= allowance_bytes;
  };
  const auto keep = [&](size_t block, bool resident) {
    plan.resident[block] = resident;
    plan.streamed[block] = !resident;
    plan.resident_bytes += resident ? sizes[block].resident : -sizes[block].resident;
    plan.streamed_bytes += resident ? -sizes[block].streamed : sizes[block].streamed;
  };

  // Give up blocks from the end of the order until the rest fit, then take back what still does.
  const std::vector<size_t> order = KeepingOrder(sizes);
  size_t kept = order.size();
  while (kept > 0 && !fits()) keep(order[--kept], false);
  for (const size_t block : std::span(order).subspan(kept)) {
    keep(block, true);
    if (!fits()) keep(block, false);
  }
  plan.largest_streamed_bytes = LargestStreamed(sizes, plan.streamed);
  plan.buffer_bytes =
      std::min(2 * plan.largest_streamed_bytes, allowance_bytes - plan.resident_bytes);
  SLUICE_CHECK(plan.buffer_bytes >= plan.largest_streamed_bytes);
  return plan;
}

}  // namespace sluice
