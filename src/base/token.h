#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice {

using TokenId = int32_t;
inline constexpr TokenId kNoToken = -1;

// A negative id that is still that token, and holds as many of `bits` as fit.
constexpr TokenId Marked(TokenId id, uint64_t bits, size_t vocabulary) {
  return ~static_cast<TokenId>(id + vocabulary * (bits % (INT32_MAX / vocabulary)));
}

constexpr TokenId Unmarked(TokenId id, size_t vocabulary) {
  return id >= 0 ? id : ~id % static_cast<TokenId>(vocabulary);
}

}  // namespace sluice
