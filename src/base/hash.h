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

// XXH3, of 64 bits. Files store it, so it must never change.
uint64_t Checksum(std::span<const std::byte> bytes);
inline uint64_t TextChecksum(std::string_view text) {
  return Checksum(std::as_bytes(std::span(text)));
}

}  // namespace sluice
