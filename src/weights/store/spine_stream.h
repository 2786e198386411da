// Reads the spine's blocks that are not resident ahead of the pass, as far as the plan's buffers
// allow.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "backend/memory.h"
#include "weights/drives/reader.h"
#include "weights/store/spine_plan.h"

namespace sluice {

// The Spine owns the stream. Not thread-safe.
class SpineStream {
 public:
  // Starts reading `block` into `memory`.
  using Starter = std::function<std::unique_ptr<Transfer>(size_t block, Pages memory)>;

  SpineStream(Starter start, BackendMemory& memory) : start_(std::move(start)), memory_(memory) {}

  // Takes up a new plan. It gives up what was read ahead, and frees all buffers.
  void Reset(const SpinePlan& plan, std::span<const BlockSizes> sizes);

  // Drops the blocks before `from`, or all of them if `from` has gone back, and starts further
  // reads. Returns the read of the first streamed block at or after `from`, or null if there is
  // none. It does not read on past the end of the spine, since another pass may never come.
  Transfer* Advance(size_t from);
  // Returns the read of `block`, or null if it is not among those that were started.
  const Transfer* Find(size_t block) const;

 private:
  struct Streamed {
    size_t block;
    size_t bytes;
  };
  struct Reading {
    size_t index;  // An index into `streamed_`.
    size_t buffer_bytes;
    std::unique_ptr<Transfer> transfer;
  };

  // Returns nothing if a buffer of `bytes` would exceed the allowance. Only for an `urgent` caller
  // does it free spare buffers to make room, or wait for the back end to be done with one.
  std::optional<Pages> TakeBuffer(size_t bytes, bool urgent);
  // Ends the transfer and keeps its buffer as a spare, unless a read may still write to it.
  void ReturnBuffer(const Reading& reading);

  Starter start_;
  BackendMemory& memory_;
  std::vector<Streamed> streamed_;
  size_t allowance_bytes_ = 0;  // The limit on all buffers together, in use or spare.
  size_t largest_bytes_ = 0;    // The size of the largest streamed block.
  size_t used_bytes_ = 0;       // The size of the buffers in `window_`.
  // Buffers are reused, since fresh pages would have to be zeroed. These are sorted by size.
  std::vector<FencedPages> spares_;
  std::deque<Reading> window_;  // The reads of consecutive elements of `streamed_`.
};

}  // namespace sluice
