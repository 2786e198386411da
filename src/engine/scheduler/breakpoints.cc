#include "engine/scheduler/breakpoints.h"

#include <algorithm>
#include <set>

#include "engine/scheduler/prompt_tree.h"

namespace sluice {
namespace {

constexpr size_t kMaxIntervalBreakpoints = 8;
// A prompt that may never come gets a breakpoint only if that would spare it this many tokens.
constexpr size_t kMinSparedTokens = 32;
// The end of a document is sought within an eighth of the common tokens, and within these bounds.
constexpr size_t kMinSearchedTokens = 64, kMaxSearchedTokens = 512;

// Returns the last length up to `position` at which a state is saved already, or will be.
size_t SavedBefore(const Breakpoints& breakpoints, size_t position, size_t computed) {
  size_t last = computed;
  for (const size_t each : breakpoints.all) {
    if (each <= position) last = std::max(last, each);
  }
  return last;
}

// Has a state saved at `position`, unless there is one less than `min_gap` tokens before it.
void SaveNear(Breakpoints& breakpoints, size_t position, size_t computed, size_t min_gap) {
  const size_t saved = SavedBefore(breakpoints, position, computed);
  if (position >= saved + min_gap) breakpoints.all.push_back(position);
  breakpoints.shared.push_back(position >= saved + min_gap ? position : saved);
}

}  // namespace

Breakpoints FixedBreakpoints(const Request& request, size_t interval) {
  std::vector<size_t> all = request.breakpoints;
  all.push_back(request.system_end);
  all.insert(all.end(), request.marked_breakpoints.begin(), request.marked_breakpoints.end());
  const size_t length = request.prompt.size();
  // Doubling keeps a growing conversation's breakpoints in the same places.
  while (length / interval > kMaxIntervalBreakpoints) interval *= 2;
  for (size_t at = interval; at < length; at += interval) all.push_back(at);
  return {std::move(all), request.marked_breakpoints};
}

void AddForWaiting(Breakpoints& breakpoints, std::span<const size_t> common_lengths,
                   size_t computed) {
  std::set<size_t> lengths;
  for (const size_t common : common_lengths) {
    if (common >= SavedBefore(breakpoints, common, computed) + kMinSharedTokens)
      lengths.insert(common);
  }
  if (lengths.empty()) return;
  SaveNear(breakpoints, *lengths.begin(), computed, kMinSharedTokens);
  SaveNear(breakpoints, *lengths.rbegin(), computed, kMinSharedTokens);
}

// Two questions about a document often begin with the same words, which a third lacks. A state at
// the divergence would not serve that one, so the first state goes where the document seems to end.
void AddForDivergence(Breakpoints& breakpoints, const Request& request, size_t divergence,
                      size_t computed) {
  if (divergence < computed + kMinSparedTokens) return;
  const size_t common = divergence - computed;
  const size_t searched =
      std::min(common, std::clamp(common / 8, kMinSearchedTokens, kMaxSearchedTokens));
  size_t end = request.find_boundary ? request.find_boundary(divergence - searched, divergence) : 0;
  if (end == 0) end = divergence - kMinSharedTokens;
  const size_t before = breakpoints.all.size();
  SaveNear(breakpoints, end, computed, kMinSparedTokens);
  const bool added = breakpoints.all.size() > before;
  SaveNear(breakpoints, divergence, computed, added ? kMinSharedTokens : kMinSparedTokens);
  // The questions may have whole sentences in common, so a spare state covers a wrong guess.
  const size_t early = divergence - searched;
  if (early + kMinSharedTokens <= end &&
      early >= SavedBefore(breakpoints, early, computed) + 2 * searched)
    breakpoints.all.push_back(early);
}

}  // namespace sluice
