// An amount of memory, as bytes on the host and bytes on a GPU.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sluice {

struct MemorySize {
  uint64_t host = 0;
  uint64_t device = 0;

  bool Within(const MemorySize& room) const { return host <= room.host && device <= room.device; }

  MemorySize operator+(const MemorySize& more) const {
    return {host + more.host, device + more.device};
  }
  MemorySize operator-(const MemorySize& less) const {
    return {host - less.host, device - less.device};
  }
  MemorySize operator*(uint64_t times) const { return {host * times, device * times}; }
  bool operator==(const MemorySize&) const = default;
};

// Returns the larger host size together with the larger device size.
inline MemorySize Larger(const MemorySize& a, const MemorySize& b) {
  return {std::max(a.host, b.host), std::max(a.device, b.device)};
}

}  // namespace sluice
