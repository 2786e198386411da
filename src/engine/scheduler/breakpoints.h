// Chooses the lengths at which a prompt's state is saved in the prefix cache. Each costs a write of
// the whole recurrent state, so one is added only where it would spare a later prompt many tokens.
#pragma once

#include <vector>

#include "engine/request.h"

namespace sluice {

struct Breakpoints {
  std::vector<size_t> all;
  std::vector<size_t> shared;  // Those of `all` near which other prompts are known to diverge.
};

// Returns the request's own breakpoints, and some at multiples of `interval`.
Breakpoints FixedBreakpoints(const Request& request, size_t interval);
// Adds breakpoints for prompts that are waiting, and have `common_lengths` in common with this one.
// Its first `computed` tokens come from the cache.
void AddForWaiting(Breakpoints& breakpoints, std::span<const size_t> common_lengths,
                   size_t computed);
// Adds breakpoints for prompts yet to come, given that an earlier one diverged at `divergence`.
void AddForDivergence(Breakpoints& breakpoints, const Request& request, size_t divergence,
                      size_t computed);

}  // namespace sluice
