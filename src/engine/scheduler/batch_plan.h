#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "engine/scheduler/job.h"
#include "engine/scheduler/prompt_tree.h"
#include "engine/scheduler/sequence_memory.h"

namespace sluice {

// Who is to be in a pass, and with which rows.
struct BatchPlan {
  std::vector<JobPtr> decoders;
  std::vector<std::vector<TokenId>> drafts;  // For each of those.
  std::vector<JobPtr> prompters;
  std::vector<PrefixNode> nodes;  // Of those.

  std::vector<JobPtr> jobs() const;
  size_t rows() const;
  size_t WantedRows() const;  // For all of the prompts.
  // All that the pass will allocate.
  MemorySize Size(SequenceMemory& room, size_t vocabulary) const;

  // Chooses the legs: as many rows as `fits` allows, at most `max_rows`. False if that is none.
  bool FitNodes(size_t max_rows, const std::function<bool(const BatchPlan&)>& fits);
  void FailAll(const Error& error) const;
};

// For the first of as few passes as `fits` allows; equal ones leave the most room for weights.
size_t RowsOfEqualPasses(size_t wanted, size_t most, const std::function<bool(size_t rows)>& fits);

}  // namespace sluice
