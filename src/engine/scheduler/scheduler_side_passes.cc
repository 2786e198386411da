// The part of Scheduler that starts side passes: smaller work that runs before a long pass, or
// between its steps. docs/internals/scheduling.md has the rules.

#include <algorithm>

#include "engine/scheduler/scheduler.h"

namespace sluice {
namespace {

// A request counts as new, and may borrow time for side passes, until it has had so many passes.
constexpr size_t kNewPasses = 16;

bool IsNew(const JobPtr& job) { return job->group() != 0 && job->passes() < kNewPasses; }

// Leaves in `plan` the jobs that belong in a side pass of class `side`.
void KeepSideJobs(BatchPlan& plan, SideClass side, size_t max_rows, const GroupShares& shares) {
  const auto is_wide = [&](const JobPtr& job) { return shares.IsWide(job->group()); };
  std::erase_if(plan.decode_jobs, [&](const JobPtr& job) {
    return side != (is_wide(job) ? SideClass::kMedium : SideClass::kShort);
  });
  if (side == SideClass::kShort) std::erase_if(plan.prefill_jobs, is_wide);
  plan.KeepShortPrompts(max_rows);
  // Rows that fit a smaller class wait for its credit, or they would take the time of both.
  if (side == SideClass::kShort) return;
  const bool medium = side == SideClass::kMedium;
  if (plan.WantedRows() <= MaxPromptRows(medium ? SideClass::kShort : SideClass::kMedium) &&
      !(medium && std::ranges::any_of(plan.jobs(), is_wide)))
    plan = {};
}

}  // namespace

MemorySize Scheduler::SideReserve(size_t decoders, bool for_arrivals) const {
  const MemorySize reserve = memory_.PassSize(decoders) + memory_.BlocksSize(decoders);
  const size_t rows = MaxPromptRows(SideClass::kShort);
  const MemorySize arrival = memory_.PassSize(rows) + memory_.SequenceSize(rows);
  // Where that is much of the memory, it would cost the long prompt further sweeps.
  return for_arrivals && memory_.Fits(Held() + arrival * 8) ? reserve + arrival : reserve;
}

void Scheduler::StartAhead(const Watcher& watcher) {
  const GroupShares shares = queue_.Shares();
  const size_t longest = shares.groups() > 1 ? queue_.LongestPromptRows() : 0;
  const size_t max_rows = longest > kMaxSharedRows ? longest / 8 : 0;
  for (const SideClass side : kSideClasses) {
    const bool beside_wide =
        side == SideClass::kShort && shares.groups() > 1 && shares.HasWideGroup();
    if (!beside_wide && max_rows == 0) {
      credit_.DropCredit(side);
    } else if (StartSide(side, beside_wide ? SIZE_MAX : max_rows, /*may_borrow=*/true,
                         /*needs_prompt=*/!beside_wide, watcher)) {
      return;
    }
  }
}

void Scheduler::Interrupt() {
  const RunningBatch& pass = *active_.back().pass;
  const std::optional<SideClass> own = active_.back().side;
  const bool is_wide = active_.back().is_wide;
  if (!pass.has_prompts() && !is_wide) return;
  // Near the end of a pass, a prompt does better to wait and to share the next one.
  const size_t max_rows = std::max(static_cast<size_t>(pass.rows_left() / 4), pass.rows() / 16);
  const bool may_borrow = is_wide || pass.rows() > MaxPromptRows(SideClass::kShort);
  for (const SideClass side : kSideClasses) {
    const bool is_short = side == SideClass::kShort;
    if (side == own || (!is_short && !pass.has_prompts())) return;
    if (StartSide(side, is_short && is_wide ? SIZE_MAX : max_rows, may_borrow,
                  /*needs_prompt=*/false, {}))
      return;
  }
}

bool Scheduler::StartSide(SideClass side, size_t max_rows, bool may_borrow, bool needs_prompt,
                          const Watcher& watcher) {
  const bool borrows = !credit_.HasCredit(side);
  if (borrows && !(may_borrow && credit_.MayBorrow(side))) return false;
  if (borrows && std::ranges::none_of(queue_.running(), IsNew) &&
      std::ranges::none_of(queue_.waiting(), IsNew))
    return false;
  const SideLimit limit = {std::min(max_rows, MaxPromptRows(side)), side != SideClass::kShort,
                           !active_.empty()};
  queue_.Admit([this] { return Held(); }, limit);
  BatchPlan plan = ReadyJobs(/*short_side=*/side == SideClass::kShort);
  if (!plan.empty()) KeepSideJobs(plan, side, limit.max_rows, queue_.Shares());
  const bool wanted = needs_prompt ? !plan.prefill_jobs.empty() : !plan.empty();
  try {
    if (wanted && (!borrows || std::ranges::any_of(plan.jobs(), IsNew)) && Fit(plan, {}) &&
        Launch(plan, side, watcher))
      return true;
  } catch (const Error& error) {
    plan.FailAll(error);
  }
  // The jobs that share a decode pass can use their credit only when it has ended.
  if (active_.empty() || active_.back().pass->has_prompts()) credit_.DropCredit(side);
  return false;
}

}  // namespace sluice
