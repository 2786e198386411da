// Token ids, and a way to carry a hash within one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice {

using TokenId = int32_t;
inline constexpr TokenId kNoToken = -1;

// Returns a negative id that still stands for token `id`, and holds as many of `bits` as fit. The
// placeholders of an image are marked with its hash, so that the prefix cache tells images apart.
constexpr TokenId Marked(TokenId id, uint64_t bits, size_t vocabulary) {
  return ~static_cast<TokenId>(id + vocabulary * (bits % (INT32_MAX / vocabulary)));
}

// Returns the token that `id`, marked or not, stands for.
constexpr TokenId Unmarked(TokenId id, size_t vocabulary) {
  return id >= 0 ? id : ~id % static_cast<TokenId>(vocabulary);
}

}  // namespace sluice
