#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "weights/drives/reader.h"
#include "weights/store/spare_memory.h"
#include "weights/store/spine_plan.h"

namespace sluice {

// The blocks that are not resident, read ahead of the pass as far as their memory goes.
class SpineStream {
 public:
  using Starter = std::function<std::unique_ptr<Transfer>(size_t block, Pages memory)>;

  SpineStream(Starter start, BackendMemory& memory) : start_(std::move(start)), memory_(memory) {}

  // Gives up what was read ahead, and frees its memory.
  void Reset(const SpinePlan& plan, std::span<const BlockSizes> sizes);

  // Drops the blocks before `from`, or all if that goes back. Returns the first streamed block from
  // there on, or null. It stops at the end of the spine: another pass may never come.
  const Transfer* Advance(size_t from);

 private:
  struct Streamed {
    size_t block;
    size_t bytes;
  };
  struct Reading {
    size_t index;  // Into streamed_.
    size_t lent_bytes;
    std::unique_ptr<Transfer> transfer;
  };

  Starter start_;
  std::vector<Streamed> streamed_;
  SpareMemory memory_;
  std::deque<Reading> window_;  // Consecutive.
};

}  // namespace sluice
