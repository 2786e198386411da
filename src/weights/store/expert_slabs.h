// Cuts the expert cache's buffers from a few large allocations, for a back end that wants those,
// and for small experts. A slab's memory comes back only when all its buffers have, so the cache
// shrinks by whole slabs, the newest first. Only the cache's thread may call it.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/memory.h"

namespace sluice {

class ExpertSlabs {
 public:
  // Returns the size of a slab for buffers of `buffer_bytes`, or 0 if they need no slabs.
  static size_t SlabBytes(const BackendMemory& memory, size_t buffer_bytes);

  explicit ExpertSlabs(BackendMemory& memory) : memory_(memory) {}

  // The buffers of all slabs that have not been given up.
  size_t buffer_count() const { return buffer_count_; }

  // Returns the buffers of a new slab: at least one, and at most half of the `room` that is left.
  // So the newest slabs are small, and a cache that shrinks a little loses few experts.
  std::vector<Pages> Add(size_t buffer_bytes, size_t room);
  // Gives up the newest slabs until at most `count` buffers remain. Returns whether there were any.
  bool ShrinkTo(size_t count);
  // Whether `buffer` is to be freed as soon as it is not in use.
  static bool IsGivenUp(const Pages& buffer);

  // Whether a hung read has returned, and left a slab with a buffer that nothing uses.
  bool HasFreeBuffer() const;
  // Whether `buffer` was allocated to replace that of a hung read, which has since returned. The
  // next allocation from its source is then the slab's own buffer.
  static bool IsNeedlessReplacement(const Pages& buffer);

 private:
  class Slab;

  BackendMemory& memory_;
  std::vector<std::shared_ptr<Slab>> slabs_;
  size_t buffer_count_ = 0;
};

}  // namespace sluice
