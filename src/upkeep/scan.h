#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "drives/source.h"
#include "upkeep/work.h"

namespace sluice {

struct ScanListener {
  // Whole pages, with zeros past the file's end.
  using OnChunk = std::function<void(size_t stripe, size_t chunk, std::span<const std::byte>)>;

  std::function<void(std::span<const std::byte>)> on_bytes;  // All of the file, in order.
  OnChunk on_chunk;
};

// Reads the original once, from start to end, and returns the sums of its chunks. Absent if the
// work was stopped. Throws kIo.
std::optional<std::vector<uint64_t>> Scan(const Source& source, const ScanListener& listener,
                                          Work& work);

// Says where `sums` first differ from the recorded ones. Empty if nowhere, or none are recorded.
std::string FirstDifference(const Source& source, std::span<const uint64_t> sums);

}  // namespace sluice
