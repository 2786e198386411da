#include "engine/prompt_tree.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace sluice {
namespace {

// Or its end.
size_t NextMark(const Prompt& prompt, size_t from) {
  size_t next = prompt.tokens.size();
  for (const size_t mark : prompt.marks) {
    if (mark >= from + kLeastMarkGap) next = std::min(next, mark);
  }
  return next;
}

class TreePlanner {
 public:
  TreePlanner(std::span<const Prompt> prompts, size_t rows) : prompts_(prompts), rows_left_(rows) {}

  // `group` have the parent's tokens, and more.
  void Grow(std::vector<size_t> group, std::optional<size_t> parent) {
    while (!group.empty() && rows_left_ > 0) {
      PromptLeg leg = TakeLeg(group, parent);
      rows_left_ -= leg.to - leg.from;
      std::vector<size_t> going_on;
      for (const size_t each : leg.through) {
        (prompts_[each].tokens.size() == leg.to ? leg.ending : going_on).push_back(each);
      }
      legs.push_back(std::move(leg));
      Grow(std::move(going_on), legs.size() - 1);
    }
    if (parent) legs[*parent].ending.insert(legs[*parent].ending.end(), group.begin(), group.end());
  }

  std::vector<PromptLeg> legs;

 private:
  // For the first of `group`, and those that go far enough with it.
  PromptLeg TakeLeg(std::vector<size_t>& group, std::optional<size_t> parent) const {
    const Prompt& first = prompts_[group.front()];
    const size_t from = parent ? legs[*parent].to : first.from;
    size_t to = NextMark(first, from);
    const size_t least = std::min(from + kLeastSharedTokens, to);
    std::vector<size_t> through = {group.front()}, others;
    for (const size_t each : std::span(group).subspan(1)) {
      const Prompt& other = prompts_[each];
      const bool level = parent || (first.shares && other.shares && other.from == from &&
                                    other.scope == first.scope);
      const size_t common = level ? CommonLength(first.tokens.first(to), other.tokens) : 0;
      (common >= least ? through : others).push_back(each);
      if (common >= least) to = std::min(common, NextMark(other, from));
    }
    group = std::move(others);
    const bool whole = to - from <= rows_left_;
    return {.parent = parent,
            .from = from,
            .to = whole ? to : from + rows_left_,
            .through = std::move(through),
            .landmark = whole};
  }

  std::span<const Prompt> prompts_;
  size_t rows_left_;
};

}  // namespace

size_t CommonLength(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::vector<PromptLeg> PlanPrompts(std::span<const Prompt> prompts, size_t most_rows) {
  std::vector<size_t> all(prompts.size());
  std::iota(all.begin(), all.end(), 0);
  TreePlanner planner(prompts, most_rows);
  planner.Grow(std::move(all), std::nullopt);
  return std::move(planner.legs);
}

size_t RowsOf(std::span<const PromptLeg> legs) {
  size_t rows = 0;
  for (const PromptLeg& leg : legs) rows += leg.to - leg.from;
  return rows;
}

}  // namespace sluice
