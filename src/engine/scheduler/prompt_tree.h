#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "engine/cache_scope.h"

// Cuts the prompts of one pass into legs, so that what several begin with is computed once, and
// each place that is worth saving has a state of its own.
namespace sluice {

// Fewer tokens than these are not worth a state.
inline constexpr size_t kMinSharedTokens = 16;
inline constexpr size_t kMinBreakpointGap = 4;

struct Prompt {
  std::span<const TokenId> tokens;
  size_t from = 0;  // So many are computed, which are not all.
  std::span<const size_t> breakpoints;
  bool shares = true;
  CacheScope scope;
};

struct PrefixNode {
  std::optional<size_t> parent;  // An earlier leg, which ends at `from`.
  size_t from = 0;
  size_t to = 0;
  std::vector<size_t> through;  // The prompts that have these tokens, in order.
  std::vector<size_t> ending;   // Those of them that go no further in this pass.
  bool landmark = false;        // It ends at a mark, or where prompts part.
};

size_t CommonLength(std::span<const TokenId> a, std::span<const TokenId> b);

// Earlier prompts get the rows first.
std::vector<PrefixNode> PlanPrompts(std::span<const Prompt> prompts, size_t max_rows);
size_t RowsOf(std::span<const PrefixNode> nodes);

}  // namespace sluice
