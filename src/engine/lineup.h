#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "engine/job.h"
#include "engine/prompt_tree.h"
#include "engine/room.h"

namespace sluice {

// Who is to be in a pass, and with which rows.
struct Lineup {
  std::vector<JobPtr> decoders;
  std::vector<std::vector<TokenId>> drafts;  // For each of those.
  std::vector<JobPtr> prompters;
  std::vector<PromptLeg> legs;  // Of those.

  std::vector<JobPtr> jobs() const;
  size_t rows() const;
  size_t WantedRows() const;  // For all of the prompts.
  // All that the pass will allocate.
  MemorySize Size(Room& room, size_t vocabulary) const;

  // Chooses the legs: as many rows as `fits` allows, at most `most_rows`. False if that is none.
  bool FitLegs(size_t most_rows, const std::function<bool(const Lineup&)>& fits);
  void FailAll(const Error& error) const;
};

// For the first of as few passes as `fits` allows; equal ones leave the most room for weights.
size_t RowsOfEqualPasses(size_t wanted, size_t most, const std::function<bool(size_t rows)>& fits);

}  // namespace sluice
