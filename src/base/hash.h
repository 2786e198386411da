// Fast hashes, for checksums and cache keys. They are not cryptographic: see digest.h for those.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace sluice {

// SplitMix64's output function: a bijection whose values at 0, 1, 2, ... pass for random.
constexpr uint64_t Scramble(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Returns the 64-bit XXH3 of `bytes`. Files store the result, so it must never change.
uint64_t Checksum(std::span<const std::byte> bytes);
// Returns the same, twice as fast if the bytes are in the CPU's cache and slower if they are not.
uint64_t ChecksumOfCached(std::span<const std::byte> bytes);
inline uint64_t TextChecksum(std::string_view text) {
  return Checksum(std::as_bytes(std::span(text)));
}

}  // namespace sluice
