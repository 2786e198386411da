// Reads a file once from start to end, and computes the hash of its content and the checksum of
// each chunk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weights/drives/source.h"
#include "weights/integrity/work.h"

namespace sluice {

// The memory that one scan takes, apart from its result.
inline constexpr size_t kScanWindowBytes = size_t{8} << 20;

struct ScanOptions {
  // Is given all of the file's bytes, in order.
  std::function<void(std::span<const std::byte>)> on_bytes;
  // Is given each chunk as whole pages, with zeros past the file's end.
  std::function<void(size_t stripe, size_t chunk, std::span<const std::byte>)> on_chunk;
  // Takes holes for zeros without reading them. The two functions above then miss those parts.
  bool skip_holes = false;
};

struct ScanResult {
  // Identifies the bytes, however they are cut into chunks: the XXH3 of the XXH3 of each MiB.
  uint64_t content = 0;
  std::vector<uint64_t> sums;  // One for each of the source's chunks.
};

// Returns nothing if `work` was stopped. Throws kIo.
std::optional<ScanResult> Scan(const Source& source, const ScanOptions& options, Work& work);

// The chunks of `source` at which two lists of its checksums differ, in order. The result is empty
// if `recorded` is empty.
std::vector<ByteRange> DifferingChunks(const Source& source, std::span<const uint64_t> recorded,
                                       std::span<const uint64_t> found);

}  // namespace sluice
