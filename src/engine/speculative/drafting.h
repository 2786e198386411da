// Speculative decoding: chooses the draft tokens that a pass verifies for each decoding sequence,
// and decides when running the draft model is worth its time. Drafts never change an answer.
#pragma once

#include "engine/scheduler/job.h"
#include "engine/speculative/gate.h"
#include "engine/speculative/small_drafter.h"
#include "model/dspark/dspark.h"

namespace sluice {

class Drafting {
 public:
  // At most one of the two draft models is not null, and it must outlive this object.
  Drafting(bool enabled, Dspark* dspark, SmallDrafter* small)
      : enabled_(enabled), dspark_(dspark), small_(small) {}

  // The acceptance rates over all requests.
  Acceptance& acceptance() { return acceptance_; }

  // Returns the draft tokens for each of `jobs`, which must all be decoding.
  std::vector<std::vector<TokenId>> Choose(std::span<const JobPtr> jobs);
  // Learns the cost of rows from a pass that had no prefill rows.
  void Note(size_t rows, const PhaseStats& pass);

 private:
  // For each job and each of its drafts, the chance that the drafts up to that one are accepted.
  using Survivals = std::vector<std::vector<double>>;

  // Returns the jobs to run the draft model for. `without` is what the other sources offer.
  std::vector<JobPtr> JobsForModel(std::span<const JobPtr> jobs, const Survivals& without);
  void RunDspark(std::span<const JobPtr> jobs);
  void RunSmallModel(std::span<const JobPtr> jobs);
  void NoteModelTime(double seconds);

  const bool enabled_;
  Dspark* const dspark_;
  SmallDrafter* const small_;
  Acceptance acceptance_;
  DraftGate gate_;
  double model_seconds_ = 0;  // The usual time of one run of the draft model.
  // A probe runs the draft model although it does not seem to pay, to see whether it has got
  // better. The next probe is due when this is no longer negative.
  double probe_seconds_ = 0;
  size_t probes_ = 0;
  std::vector<std::weak_ptr<Job>> catching_up_;  // The jobs whose tokens the small model lags.
};

}  // namespace sluice
