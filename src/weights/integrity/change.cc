#include "weights/integrity/change.h"

#include <algorithm>
#include <array>
#include <vector>

namespace sluice {
namespace {

bool HasSectorOfZeros(const File& file, ByteRange chunk) {
  constexpr std::array<std::byte, 512> kZeros = {};
  std::vector<std::byte> bytes(std::min(chunk.end(), file.size()) - chunk.offset);
  file.Read(chunk.offset, bytes);
  for (size_t at = 0; at + kZeros.size() <= bytes.size(); at += kZeros.size()) {
    if (std::ranges::equal(std::span(bytes).subspan(at, kZeros.size()), kZeros)) return true;
  }
  return false;
}

}  // namespace

size_t CountPlaces(std::span<const ByteRange> differences) {
  size_t places = 0;
  uint64_t end = 0;
  for (const ByteRange& chunk : differences) {
    if (places == 0 || chunk.offset > end) ++places;
    end = std::max(end, chunk.end());
  }
  return places;
}

Change DescribeChange(const Source& source, std::span<const ByteRange> differences) {
  Change change = {.places = CountPlaces(differences)};
  uint64_t bytes = 0, end = 0;
  for (const ByteRange& chunk : differences) {
    // Neighbouring regions share a page, so chunks can overlap.
    bytes += std::max(chunk.end(), end) - std::max(chunk.offset, end);
    end = std::max(end, chunk.end());
  }
  change.mostly = 4 * bytes >= 3 * source.file->size();

  constexpr size_t kMaxLookedAt = 16;
  const size_t count = std::min(kMaxLookedAt, differences.size());
  size_t zeroed = 0;
  for (size_t i = 0; i < count; ++i)
    zeroed += HasSectorOfZeros(*source.file, differences[i * differences.size() / count]) ? 1 : 0;
  change.zeroed = count > 0 && 2 * zeroed >= count;
  return change;
}

}  // namespace sluice
