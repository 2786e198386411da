#include "engine/scheduler/request_queue.h"

namespace sluice {
namespace {

// A sweep of so many rows is bound by arithmetic on any machine, so more only delay first tokens.
constexpr size_t kEnoughRows = 16384;
constexpr size_t kMaxIntervalBreakpoints = 8;
// How many waiting prompts an admitted one is compared with, to find the prefixes that they share.
constexpr size_t kComparedWaiters = 64;
// An SSD reads the longest prefixes in less than this. A drive that hangs delays prefill no longer.
constexpr double kMaxPrefillDelaySeconds = 5;

// Removes from `jobs` those that are in `state`, and returns them in order.
std::vector<JobPtr> TakeJobs(auto& jobs, Job::State state) {
  const auto in_state = [&](const JobPtr& job) { return job->state() == state; };
  std::vector<JobPtr> taken;
  std::ranges::copy_if(jobs, std::back_inserter(taken), in_state);
  std::erase_if(jobs, in_state);
  return taken;
}

}  // namespace

bool RequestQueue::delays_prefill() const {
  return stalled_ && stalled_->seconds() < kMaxPrefillDelaySeconds;
}

MemorySize RequestQueue::LoadingSize() const {
  MemorySize size;
  std::set<StateBlockPtr> seen;
  for (const JobPtr& job : running_) {
    if (job->state() != Job::State::kLoadingPrefix) continue;
    const Snapshot& snapshot = job->prefix()->snapshot;
    // A job that has not begun claims its working memory as soon as its prefix has loaded.
    size = size + memory_.SizeOf(snapshot, /*shared=*/!seen.insert(snapshot.recurrent).second) +
           MemorySize{WorkingBytes(job->request())};
  }
  return size;
}

void RequestQueue::Promote(const JobPtr& job) {
  running_.push_back(job);
  std::erase(waiting_, running_.back());
}

void RequestQueue::Admit(const std::function<MemorySize()>& held, std::optional<size_t> max_rows) {
  for (const JobPtr& job : running_) StartIfLoaded(*job);
  Requeue();
  const bool stalled = AdmitWaiting(held, max_rows) ||
                       std::ranges::count(running_, Job::State::kLoadingPrefix, &Job::state) > 0;
  stalled_ = stalled ? std::optional(stalled_.value_or(Stopwatch())) : std::nullopt;
}

bool RequestQueue::AdmitWaiting(const std::function<MemorySize()>& held,
                                std::optional<size_t> max_rows) {
  if (!waiting_.empty() && running_when_full_ && 4 * running_.size() > 3 * *running_when_full_)
    return false;
  running_when_full_.reset();

  std::vector<Prompt> prompts;
  const auto add_prompt = [&](const Job& job) {
    const bool loading = job.state() == Job::State::kLoadingPrefix;
    if (job.prefilling() || (loading && job.computed() < job.tokens().size()))
      prompts.push_back(job.AsPrompt(job.computed()));
  };
  for (const JobPtr& job : running_) add_prompt(*job);
  const size_t enough_rows = options_.pass_rows != 0 ? options_.pass_rows : kEnoughRows;
  for (size_t rows = RowsOf(PlanPrompts(prompts)); !waiting_.empty() && rows < enough_rows;) {
    // A waiting handover may be the very prefix that the next job would start from.
    if (prefixes_.over_cap() || !handovers_.empty()) return true;
    const JobPtr job = waiting_.front();
    const size_t cached = LongestPrefix(*job), others = prompts.size();
    if (cached < job->tokens().size()) prompts.push_back(job->AsPrompt(cached));
    rows = RowsOf(PlanPrompts(prompts));
    prompts.resize(others);
    if (rows > max_rows.value_or(SIZE_MAX)) return false;

    const MemorySize size = held() + memory_.SequenceSize(cached) +
                            memory_.BlocksSize(memory_.states().shape().Blocks(rows)) +
                            memory_.PassSize(rows + running_.size() + 1) +
                            MemorySize{WorkingBytes(job->request())};
    const bool fits =
        running_.empty() || (running_.size() < options_.max_sequences && memory_.FitsEasily(size));
    const bool busy = prefixes_.busy();
    if (!fits || !Start(*job, busy)) {
      const bool stalled = fits && busy;
      if (!stalled && !max_rows && !job->over()) running_when_full_ = running_.size();
      return stalled;
    }
    Promote(job);
    if (!job->over()) job->set_breakpoints(Breakpoints(*job));
    add_prompt(*job);
  }
  return false;
}

std::vector<size_t> RequestQueue::Breakpoints(const Job& job) const {
  if (!prefixes_.enabled() || !job.saves_prefixes() || job.answering()) return {};
  std::vector<size_t> breakpoints = job.request().breakpoints;
  const size_t length = job.tokens().size();
  size_t interval = options_.prefixes.interval;
  // Doubling keeps a growing conversation's breakpoints in the same places.
  while (length / interval > kMaxIntervalBreakpoints) interval *= 2;
  for (size_t at = interval; at < length; at += interval) breakpoints.push_back(at);

  // Waiting prompts that join this job's pass share its rows anyway, but not all of them may join.
  std::set<size_t> shared;
  for (size_t i = 0; i < std::min(waiting_.size(), kComparedWaiters); ++i) {
    if (waiting_[i]->scope() != job.scope()) continue;
    const size_t common = CommonLength(job.tokens(), waiting_[i]->tokens());
    const auto near = [&](size_t at) { return at <= common && common < at + kMinSharedTokens; };
    if (common >= job.computed() + kMinSharedTokens && std::ranges::none_of(breakpoints, near))
      shared.insert(common);
  }
  if (shared.empty()) return breakpoints;
  const size_t shortest = *shared.begin(), longest = *shared.rbegin();
  breakpoints.push_back(shortest);
  if (longest >= shortest + kMinSharedTokens) breakpoints.push_back(longest);
  return breakpoints;
}

size_t RequestQueue::LongestPrefix(const Job& job) const {
  if (const Snapshot* start = job.request().start) return start->tokens.size();
  return job.max_prefix() == 0 ? 0 : prefixes_.Longest(job.tokens(), job.scope(), job.max_prefix());
}

bool RequestQueue::Start(Job& job, bool busy) {
  try {
    if (const Snapshot* start = job.request().start) {
      Snapshot copy = *start;
      if (StartFrom(job, copy)) return true;
      Fail(ErrorKind::kMemory, "the memory budget has no room for this context. Raise --memory.");
    }
    // Making room can evict a prefix, so each round looks for the longest again.
    for (; const size_t length = LongestPrefix(job); job.LimitPrefix(length - 1)) {
      const std::span<const TokenId> tokens = job.tokens();
      std::optional<CachedPrefix> prefix =
          memory_.Fetch(tokens.first(length), job.scope(), /*with_logits=*/length == tokens.size());
      // StartIfLoaded also deals with a read that has failed already.
      if (prefix && (prefix->loading() || *prefix->failed)) {
        job.AwaitPrefix(std::move(*prefix));
        return true;
      }
      if (prefix && StartFrom(job, prefix->snapshot)) return true;
      if (busy) return false;
    }
    if (std::unique_ptr<Sequence> sequence = memory_.NewSequence()) {
      job.Start(std::move(sequence));
      return true;
    }
    job.LimitPrefix(SIZE_MAX);  // The next attempt may find room for the longest prefix.
    if (running_.empty()) memory_.Require(job.tokens().size(), {}, *memory_.held());
  } catch (const Error& error) {
    job.Fail(error);
  }
  return false;
}

bool RequestQueue::StartFrom(Job& job, Snapshot& snapshot) {
  const size_t length = snapshot.tokens.size();
  const StateBlockPtr logits = length == job.tokens().size() ? snapshot.logits : nullptr;
  std::unique_ptr<Sequence> sequence = memory_.Restore(snapshot);
  if (!sequence) return false;
  job.Start(std::move(sequence));
  if (logits) job.OnLogits(length - 1, {logits->floats().data, logits->floats().cols});
  return true;
}

void RequestQueue::StartIfLoaded(Job& job) {
  if (job.state() != Job::State::kLoadingPrefix || job.prefix()->loading()) return;
  const bool busy = prefixes_.busy();
  job.Guarded([&] {
    if (!*job.prefix()->failed && (StartFrom(job, job.prefix()->snapshot) || busy)) return;
    // The job is admitted again, and then tries a shorter prefix.
    job.LimitPrefix(job.computed() - 1);
    job.Preempt();
  });
}

bool RequestQueue::PreemptYoungest() {
  if (running_.size() < 2) return false;
  running_when_full_ = running_.size();
  waiting_.push_front(running_.back());
  running_.pop_back();
  Release(*waiting_.front(), waiting_.front()->saves_prefixes());
  return true;
}

void RequestQueue::Release(Job& job, bool save) {
  std::unique_ptr<Sequence> sequence = job.Preempt();
  if (sequence && save) handovers_.Add({std::move(sequence), job.scope()});
}

void RequestQueue::Requeue() {
  const std::vector<JobPtr> jobs = TakeJobs(running_, Job::State::kWaiting);
  waiting_.insert(waiting_.begin(), jobs.begin(), jobs.end());
}

std::vector<JobPtr> RequestQueue::TakeEnded() {
  std::vector<JobPtr> ended = TakeJobs(running_, Job::State::kEnded);
  std::ranges::move(TakeJobs(waiting_, Job::State::kEnded), std::back_inserter(ended));
  Requeue();
  for (const JobPtr& job : ended) Release(*job, job->saves_ends());
  return ended;
}

}  // namespace sluice
