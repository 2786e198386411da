#include "hub/spine_ranges.h"

#include <algorithm>

#include "base/rounding.h"
#include "checkpoint/safetensors.h"

namespace sluice::hub {
namespace {

bool IsRoutedExpert(std::string_view tensor) {
  for (const std::string_view part : {".experts.", "_moe.input_linear.", "_moe.output_linear."}) {
    if (tensor.find(part) != tensor.npos) return true;
  }
  return false;
}

uint64_t PageEnd(const File& shard, uint64_t end) {
  return std::min<uint64_t>(RoundUp(end, kPageBytes), shard.size());
}

}  // namespace

ByteRange HeaderPages(const File& shard) {
  uint64_t length = 0;
  if (shard.size() >= kHeaderLengthBytes)
    shard.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  return {0, PageEnd(shard, kHeaderLengthBytes + std::min(length, kMaxHeaderBytes))};
}

std::vector<ByteRange> SpineRanges(const File& shard) {
  std::vector<ByteRange> ranges = {HeaderPages(shard)};
  for (const HeaderEntry& entry : ReadSafetensorsHeader(shard)) {
    if (IsRoutedExpert(entry.name)) continue;
    const uint64_t first = RoundDown(entry.range.offset, kPageBytes);
    if (first > ranges.back().end()) ranges.push_back({first});
    ranges.back().bytes = PageEnd(shard, entry.range.end()) - ranges.back().offset;
  }
  return ranges;
}

}  // namespace sluice::hub
