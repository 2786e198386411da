#include "engine/speculative/drafting.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"

namespace sluice {
namespace {

constexpr double kProbeShare = 0.01;
// A small model proposes few tokens where it is unsure, so it takes some steps to get a record.
constexpr size_t kFirstProbes = 8;

// Draws token after token, with the job's own noise.
SmallDrafter::Chooser ChooserFor(const Job& job) {
  return [&request = job.request(), text = job.tokens()](std::span<float> logits) mutable {
    // A poor drafter must cost no more than its rows.
    std::ranges::replace_if(
        logits, [](float logit) { return !std::isfinite(logit); }, 0.0f);
    AdjustLogits(logits, text, request.prompt.size(), request.sampling);
    return text.emplace_back(Sample(logits, text.size(), request.sampling));
  };
}

template <typename Guesses>
void SetModelled(Job& job, const Guesses& guesses) {
  std::vector<Draft> drafts;
  for (const auto& [token, confidence] : guesses) {
    if (drafts.size() < kMaxDrafts) drafts.push_back({token, draft_kind::Modelled(confidence)});
  }
  job.proposals().Set(Proposals::kModel, drafts);
}

double RunDspark(Dspark& drafter, std::span<Job* const> jobs) {
  const Stopwatch watch;
  std::vector<Dspark::Draftee> sequences;
  for (Job* job : jobs)
    sequences.push_back({job->sequence.get(), job->tokens().back(), ChooserFor(*job)});
  const std::vector<Dspark::Proposal> proposals = drafter.Propose(sequences);
  for (size_t i = 0; i < jobs.size(); ++i) SetModelled(*jobs[i], proposals[i]);
  return watch.seconds();
}

// Reading a prompt is paid for once, so only the proposing counts as a step's time.
double RunSmallModel(SmallDrafter& drafter, std::span<Job* const> jobs) {
  double seconds = 0;
  for (Job* job : jobs) {
    drafter.CatchUp(job, job->scope(), job->tokens());
    const Stopwatch watch;
    SetModelled(*job, drafter.Propose(ChooserFor(*job)));
    seconds += watch.seconds();
  }
  return seconds;
}

std::vector<double> Falling(double chance, size_t count) {
  std::vector<double> survival(count);
  for (double all = 1; double& each : survival) each = all *= chance;
  return survival;
}

}  // namespace

std::vector<std::vector<TokenId>> Drafting::Choose(std::span<const JobPtr> jobs) {
  std::vector<std::vector<TokenId>> drafts(jobs.size());
  if (!engine_.options().drafts) return drafts;
  Survivals survival(jobs.size());
  const auto take_best = [&] {
    for (size_t i = 0; i < jobs.size(); ++i) {
      Proposals::Offer offer = jobs[i]->proposals().Best(jobs[i]->room_for_drafts());
      drafts[i] = std::move(offer.tokens);
      survival[i] = std::move(offer.survival);
    }
  };
  for (const JobPtr& job : jobs) {
    if (job->room_for_drafts() > 0) job->GatherProposals();
  }
  take_best();
  if (const std::vector<Job*> modelled = WorthModelling(jobs, survival); !modelled.empty()) {
    RunModel(modelled);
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

// Those for which it has done best, if that would pay for the step; or now and then any.
std::vector<Job*> Drafting::WorthModelling(std::span<const JobPtr> jobs, const Survivals& without) {
  const bool small = engine_.small_drafter() != nullptr;
  if (!small && engine_.drafter() == nullptr) return {};
  std::vector<size_t> order;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const size_t index = (probes_ + i) % jobs.size();
    if (jobs[index]->room_for_drafts() > 0) order.push_back(index);
  }
  const auto rate = [&](size_t i) { return jobs[i]->proposals().Rate(Proposals::kModel); };
  const bool probing = probe_seconds_ >= 0 || (small && probes_ < kFirstProbes);
  if (!probing) std::ranges::stable_sort(order, std::greater(), rate);
  order.resize(std::min(order.size(), small ? SmallDrafter::kMaxSequences : Dspark::kMaxSequences));

  std::vector<Job*> chosen;
  Survivals with = without;
  for (const size_t i : order) {
    chosen.push_back(jobs[i].get());
    with[i] = Falling(rate(i), std::min(small ? SmallDrafter::kMaxTokens : Dspark::kSlots,
                                        jobs[i]->room_for_drafts()));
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

void Drafting::RunModel(std::span<Job* const> jobs) {
  const double seconds = engine_.drafter() != nullptr
                             ? RunDspark(*engine_.drafter(), jobs)
                             : RunSmallModel(*engine_.small_drafter(), jobs);
  if (model_seconds_ == 0) probe_seconds_ -= seconds;
  model_seconds_ += (seconds - model_seconds_) / (model_seconds_ == 0 ? 1 : 4);
}

}  // namespace sluice
