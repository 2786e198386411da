#include "weights/hub/wanted_ranges.h"

#include <algorithm>
#include <charconv>

#include "base/rounding.h"
#include "weights/safetensors/safetensors.h"

namespace sluice::hub {
namespace {

// The parts of one tensor that are wanted. A name with ".experts." and a number belongs to that one
// expert.
std::vector<ByteRange> WantedParts(const HeaderEntry& entry, SpotRange experts) {
  constexpr std::string_view kOfOne = ".experts.";
  const std::string& name = entry.name;
  const size_t at = name.find(kOfOne);
  if (uint32_t expert = 0;
      at != name.npos &&
      std::from_chars(&name[at + kOfOne.size()], &name[name.size()], expert).ec == std::errc())
    return std::vector(experts.Has(expert) ? 1 : 0, entry.range);
  // A stacked tensor holds all experts of a layer, along its first dimension. Convolutions and
  // position tables have three dimensions too, but do not lie in an MoE module.
  const bool stacked =
      at != name.npos || (entry.shape.size() == 3 && name.find("moe") != name.npos);
  if (!stacked || entry.shape.empty()) return std::vector(experts.begin == 0 ? 1 : 0, entry.range);
  std::vector<ByteRange> parts;
  const uint64_t count = std::min<uint64_t>(entry.shape.front(), 1 << 16);
  for (uint32_t expert = 0; expert < count; ++expert) {
    const uint64_t bytes = entry.range.bytes / count;
    if (experts.Has(expert)) parts.push_back({entry.range.offset + expert * bytes, bytes});
  }
  return parts;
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

std::vector<ByteRange> WantedRanges(const File& shard, SpotRange experts) {
  std::vector<ByteRange> ranges = {HeaderPages(shard)};
  for (const HeaderEntry& entry : ReadSafetensorsHeader(shard)) {
    for (const ByteRange& part : WantedParts(entry, experts)) {
      const uint64_t first = RoundDown(part.offset, kPageBytes);
      if (first > ranges.back().end()) ranges.push_back({first});
      ranges.back().bytes = PageEnd(shard, part.end()) - ranges.back().offset;
    }
  }
  return ranges;
}

}  // namespace sluice::hub
