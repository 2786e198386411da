#include "engine/scheduler/request_queue.h"

#include <algorithm>

#include "base/rounding.h"

namespace sluice {
namespace {

// A sweep of so many rows is bound by arithmetic on any machine, so more only delay first tokens.
constexpr size_t kEnoughRows = 16384;
constexpr size_t kMaxIntervalBreakpoints = 8;
constexpr size_t kComparedWaiters = 64;

}  // namespace

void RequestQueue::Promote(const JobPtr& job) {
  running_.push_back(job);
  std::erase(waiting_, running_.back());
}

void RequestQueue::Admit(const std::function<MemorySize()>& held, std::optional<size_t> max_rows) {
  if (waiting_.empty()) crowd_.reset();
  if (crowd_ && 4 * running_.size() > 3 * *crowd_) return;
  crowd_.reset();

  const StateShape& shape = memory_.states().shape();
  const Backend& backend = engine_.backend();
  const size_t cap = engine_.options().pass_rows;
  std::vector<Prompt> prompts;
  for (const JobPtr& job : running_) {
    if (job->prompting()) prompts.push_back(job->AsPrompt(job->sequence->tokens().size()));
  }
  for (size_t rows = RowsOf(PlanPrompts(prompts, SIZE_MAX));
       !waiting_.empty() && rows < (cap != 0 ? cap : kEnoughRows);) {
    const JobPtr job = waiting_.front();
    const size_t saved =
        job->takes_prefixes() ? memory_.prefixes().Longest(job->tokens(), job->scope()) : 0;
    const size_t others = prompts.size();
    if (saved < job->tokens().size()) prompts.push_back(job->AsPrompt(saved));
    rows = RowsOf(PlanPrompts(prompts, SIZE_MAX));
    prompts.resize(others);
    if (rows > max_rows.value_or(SIZE_MAX)) return;

    const MemorySize size =
        held() + shape.Size(backend, saved) + shape.BlockSize(backend) * shape.Blocks(rows) +
        memory_.PassSize(rows + running_.size() + 1) + MemorySize{WorkingBytes(job->request())};
    const bool fits = running_.size() < engine_.options().max_sequences && memory_.FitsEasily(size);
    if ((!fits && !running_.empty()) || !Restore(*job)) {
      if (!max_rows && !job->over()) crowd_ = running_.size();
      return;
    }
    Promote(job);
    AddBreakpoints(*job);
    if (job->prompting()) prompts.push_back(job->AsPrompt(job->sequence->tokens().size()));
  }
}

void RequestQueue::AddBreakpoints(Job& job) const {
  job.breakpoints.clear();
  if (!memory_.prefixes().enabled() || !job.gives_prefixes() || job.answering()) return;
  job.breakpoints = job.request().breakpoints;
  const size_t length = job.tokens().size();
  size_t interval = engine_.options().prefixes.interval;
  // Doubling keeps a growing conversation's marks in the same places.
  while (length / interval > kMaxIntervalBreakpoints) interval *= 2;
  for (size_t breakpoint = interval; breakpoint < length; breakpoint += interval)
    job.breakpoints.push_back(breakpoint);

  // Those that join its pass will share their beginnings anyway, but not all may.
  std::vector<size_t> shared;
  for (size_t i = 0; i < std::min(waiting_.size(), kComparedWaiters); ++i) {
    if (waiting_[i]->scope() != job.scope()) continue;
    const size_t common = CommonLength(job.tokens(), waiting_[i]->tokens());
    const auto near = [&](size_t breakpoint) {
      return breakpoint <= common && common < breakpoint + kMinSharedTokens;
    };
    if (common >= job.sequence->tokens().size() + kMinSharedTokens &&
        std::ranges::none_of(job.breakpoints, near)) {
      shared.push_back(common);
    }
  }
  if (shared.empty()) return;
  const auto [least, most] = std::ranges::minmax(shared);
  job.breakpoints.push_back(least);
  if (most >= least + kMinSharedTokens) job.breakpoints.push_back(most);
}

bool RequestQueue::Restore(Job& job) {
  try {
    if (job.takes_prefixes() && RestorePrefix(job)) return true;
    job.sequence = memory_.NewSequence();
    if (!job.sequence && running_.empty())
      memory_.Require(job.tokens().size(), {}, *memory_.held());
  } catch (const Error& error) {
    job.Fail(error);
  }
  if (job.sequence) job.Begin(0);
  return job.sequence != nullptr;
}

bool RequestQueue::RestorePrefix(Job& job) {
  const std::span<const TokenId> tokens = job.tokens();
  // Making room, or a damaged file, can take a prefix away.
  for (size_t most = tokens.size() - (job.answering() ? 1 : 0);
       const size_t length = memory_.prefixes().Longest(tokens, job.scope(), most);
       most = length - 1) {
    const bool whole = length == tokens.size();
    std::optional<Snapshot> snapshot = memory_.Fetch(tokens.first(length), job.scope(), whole);
    if (!snapshot) continue;
    const StateBlockPtr logits = whole ? snapshot->logits : nullptr;
    job.sequence = memory_.TextFrom(std::move(*snapshot));
    if (!job.sequence) continue;
    job.Begin(length);
    if (whole) job.OnLogits(length - 1, {logits->floats().data, logits->floats().cols});
    return true;
  }
  return false;
}

bool RequestQueue::PreemptYoungest() {
  if (running_.size() < 2) return false;
  crowd_ = running_.size();
  waiting_.push_front(running_.back());
  running_.pop_back();
  Insert(*waiting_.front());
  return true;
}

void RequestQueue::Insert(Job& job) {
  const std::unique_ptr<Sequence> sequence = std::move(job.sequence);
  try {
    if (sequence && job.gives_prefixes()) memory_.Insert(std::move(*sequence), job.scope());
  } catch (const Error& error) {
    job.Fail(error);
  }
}

std::vector<JobPtr> RequestQueue::TakeEnded() {
  std::vector<JobPtr> ended, lost;
  std::erase_if(running_, [&](const JobPtr& job) {
    const bool ends = job->abandoned() || (job->over() && !job->in_pass);
    const bool loses = !ends && !job->in_pass && !job->sequence;
    if (ends || loses) (ends ? ended : lost).push_back(job);
    return ends || loses;
  });
  std::erase_if(waiting_, [&](const JobPtr& job) {
    if (job->over()) ended.push_back(job);
    return job->over();
  });
  waiting_.insert(waiting_.begin(), lost.begin(), lost.end());
  for (const JobPtr& job : ended) {
    if (!job->gives_ends()) job->sequence.reset();
    Insert(*job);
  }
  return ended;
}

}  // namespace sluice
