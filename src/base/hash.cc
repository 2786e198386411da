#include "base/hash.h"

#include <xxhash.h>
#ifdef SLUICE_XXHASH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

namespace sluice {

uint64_t Checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace sluice
