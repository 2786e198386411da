#include "engine/speculative/drafting.h"

namespace sluice {
namespace {

// Probes of the draft model may take this part of the time of decode passes.
constexpr double kProbeShare = 0.01;
// A small model proposes few tokens where it is unsure, so it takes some steps to get a record.
constexpr size_t kFirstProbes = 8;

// Returns a function that samples token after token with the job's own noise and penalties.
SmallDrafter::Chooser ChooserFor(const Job& job) {
  return [&request = job.request(), tokens = job.tokens()](std::span<float> logits) mutable {
    // A drafter's bad logits must cost only rejected drafts, and never fail the request.
    std::ranges::replace_if(
        logits, [](float logit) { return !std::isfinite(logit); }, 0.0f);
    AdjustLogits(logits, tokens, request.prompt.size(), request.sampling);
    return tokens.emplace_back(Sample(logits, tokens.size(), request.sampling));
  };
}

void SetModelDrafts(Job& job, const auto& proposals) {
  std::vector<Draft> drafts;
  for (const auto& [token, confidence] : proposals) {
    if (drafts.size() < kMaxDrafts) drafts.push_back({token, draft_kind::FromModel(confidence)});
  }
  job.proposals().Set(Proposals::kModel, drafts);
}

// Returns the survival chances of `count` drafts that are each accepted with `chance`.
std::vector<double> GeometricSurvival(double chance, size_t count) {
  std::vector<double> survival(count);
  for (double all = 1; double& each : survival) each = all *= chance;
  return survival;
}

}  // namespace

std::vector<std::vector<TokenId>> Drafting::Choose(std::span<const JobPtr> jobs) {
  std::vector<std::vector<TokenId>> drafts(jobs.size());
  if (!enabled_) return drafts;
  Survivals survival(jobs.size());
  const auto take_best = [&] {
    for (size_t i = 0; i < jobs.size(); ++i) {
      Proposals::Offer offer = jobs[i]->proposals().Best(jobs[i]->max_drafts());
      drafts[i] = std::move(offer.tokens);
      survival[i] = std::move(offer.survival);
    }
  };
  for (const JobPtr& job : jobs) {
    if (job->max_drafts() > 0) job->GatherProposals();
  }
  take_best();
  if (const std::vector<JobPtr> chosen = JobsForModel(jobs, survival); !chosen.empty()) {
    dspark_ != nullptr ? RunDspark(chosen) : RunSmallModel(chosen);
    take_best();
  }
  const std::vector<size_t> lengths = gate_.Choose(survival).lengths;
  for (size_t i = 0; i < jobs.size(); ++i) drafts[i].resize(lengths[i]);
  return drafts;
}

void Drafting::Note(size_t rows, const PhaseStats& pass) {
  gate_.Note(rows, pass);
  probe_seconds_ = std::min(probe_seconds_ + kProbeShare * pass.seconds, 0.0);
}

std::vector<JobPtr> Drafting::JobsForModel(std::span<const JobPtr> jobs, const Survivals& without) {
  const bool small = small_ != nullptr;
  if (!small && dspark_ == nullptr) return {};
  // The small model has states for only a few sequences. It stays with the jobs that it is catching
  // up with, or others would take their states and it might never reach the end of any.
  std::vector<JobPtr> chosen;
  std::erase_if(catching_up_, [&](const std::weak_ptr<Job>& each) {
    const auto job = std::ranges::find(jobs, each.lock());
    if (job != jobs.end()) chosen.push_back(*job);
    return job == jobs.end();
  });
  if (!chosen.empty()) return chosen;

  // A probe takes the jobs in turn. Otherwise the model runs for those where it has done best.
  std::vector<size_t> order;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const size_t index = (probes_ + i) % jobs.size();
    if (jobs[index]->max_drafts() > 0) order.push_back(index);
  }
  const auto rate = [&](size_t i) { return jobs[i]->proposals().Rate(Proposals::kModel); };
  const bool probing = probe_seconds_ >= 0 || (small && probes_ < kFirstProbes);
  if (!probing) std::ranges::stable_sort(order, std::greater(), rate);
  order.resize(std::min(order.size(), small ? SmallDrafter::kMaxSequences : Dspark::kMaxSequences));

  Survivals with = without;
  for (const size_t i : order) {
    chosen.push_back(jobs[i]);
    with[i] = GeometricSurvival(rate(i), std::min(small ? SmallDrafter::kMaxTokens : Dspark::kSlots,
                                                  jobs[i]->max_drafts()));
  }
  const DraftGate::Choice plain = gate_.Choose(without), drafted = gate_.Choose(with);
  if (drafted.tokens / (drafted.seconds + model_seconds_) > plain.tokens / plain.seconds) {
    return chosen;
  }
  if (!probing) return {};
  probe_seconds_ -= model_seconds_;
  probes_ += chosen.size();
  return chosen;
}

void Drafting::RunDspark(std::span<const JobPtr> jobs) {
  const Stopwatch watch;
  std::vector<Dspark::Draftee> sequences;
  for (const JobPtr& job : jobs)
    sequences.push_back({job->sequence(), job->tokens().back(), ChooserFor(*job)});
  const std::vector<Dspark::Proposal> proposals = dspark_->Propose(sequences);
  for (size_t i = 0; i < jobs.size(); ++i) SetModelDrafts(*jobs[i], proposals[i]);
  NoteModelTime(watch.seconds());
}

// Catching up with a prompt is paid for once, so only the proposing counts as the model's time.
void Drafting::RunSmallModel(std::span<const JobPtr> jobs) {
  double seconds = 0;
  for (const JobPtr& job : jobs) {
    std::erase_if(catching_up_, [&](const std::weak_ptr<Job>& each) { return each.lock() == job; });
    if (!small_->CatchUp(job.get(), job->scope(), job->tokens())) {
      catching_up_.push_back(job);
      continue;
    }
    const Stopwatch watch;
    SetModelDrafts(*job, small_->Propose(ChooserFor(*job)));
    seconds += watch.seconds();
  }
  if (seconds > 0) NoteModelTime(seconds);
}

void Drafting::NoteModelTime(double seconds) {
  if (model_seconds_ == 0) probe_seconds_ -= seconds;
  model_seconds_ += (seconds - model_seconds_) / (model_seconds_ == 0 ? 1 : 4);
}

}  // namespace sluice
