// Lets a matmul on the CPU compare weights with their checksums while it has them in its cache, so
// that bytes fresh from a drive go through memory once and not twice.
#pragma once

#include <cstddef>
#include <span>

namespace sluice {

// The chunks of a buffer that nobody has checked yet. A back end may check all, some or none of
// them. The buffer's owner checks the rest afterwards, and discards the results if any was bad. So
// the weights must be in a format that is safe to decode whatever its bytes, which kPacked is not.
class PendingChecks {
 public:
  virtual ~PendingChecks() = default;

  // Returns the distance from `at` to the first chunk that starts there or later, or SIZE_MAX.
  virtual size_t BytesToNextChunk(const std::byte* at) const = 0;
  // Checks the chunks that start within `bytes`. Threads may call it at once, for disjoint ranges.
  virtual void CheckChunksStartingIn(std::span<const std::byte> bytes) = 0;
};

}  // namespace sluice
