#include "base/hash.h"

#include <algorithm>
#include <memory>
#include <new>

#include <xxhash.h>
#ifdef SLUICE_XXHASH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

namespace sluice {
namespace {

#ifdef SLUICE_XXHASH_DISPATCH
[[gnu::target("avx")]] void ClearUpperHalves() { __builtin_ia32_vzeroupper(); }
#endif

// xxHash's AVX code can return with the upper halves of the vector registers in use. Until they are
// cleared, Intel's processors stall at each change between SSE and AVX code, which makes a loop
// around std::exp, such as the sampler's, ten times slower.
uint64_t WithVectorsCleared(uint64_t hash) {
#ifdef SLUICE_XXHASH_DISPATCH
  if (__builtin_cpu_supports("avx")) ClearUpperHalves();
#endif
  return hash;
}

}  // namespace

uint64_t Checksum(std::span<const std::byte> bytes) {
  // Bytes that a drive has just delivered are in no CPU cache, and xxHash prefetches only a few
  // cache lines ahead, so this prefetches further.
  constexpr size_t kStep = 1024, kAhead = 8192, kLine = 64;
  thread_local const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(
      XXH3_createState(), XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_64bits_reset(state.get());
  for (size_t at = 0, asked = 0; at < bytes.size(); at += kStep) {
    for (; asked < std::min(bytes.size(), at + kStep + kAhead); asked += kLine) {
      __builtin_prefetch(&bytes[asked], 0, 2);
    }
    XXH3_64bits_update(state.get(), &bytes[at], std::min(kStep, bytes.size() - at));
  }
  return WithVectorsCleared(XXH3_64bits_digest(state.get()));
}

uint64_t ChecksumOfCached(std::span<const std::byte> bytes) {
  return WithVectorsCleared(XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace sluice
