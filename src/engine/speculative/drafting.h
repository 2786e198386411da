#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "engine/scheduler/job.h"
#include "engine/speculative/gate.h"

namespace sluice {

// Chooses the drafts for a pass, and decides when the draft model is worth running.
class Drafting {
 public:
  explicit Drafting(Engine& engine) : engine_(engine) {}

  Acceptance& acceptance() { return acceptance_; }

  // For each of `jobs`, whose sequences lack only their last token.
  std::vector<std::vector<TokenId>> Choose(std::span<const JobPtr> jobs);
  // Of a pass that had no prompt rows.
  void Note(size_t rows, const PhaseStats& pass);

 private:
  using Survivals = std::vector<std::vector<double>>;

  std::vector<Job*> WorthModelling(std::span<const JobPtr> jobs, const Survivals& without);
  void RunModel(std::span<Job* const> jobs);

  Engine& engine_;
  Acceptance acceptance_;
  DraftGate gate_;
  double model_seconds_ = 0;  // Of a step.
  double probe_seconds_ = 0;  // That may be spent on finding out whether the model has got better.
  size_t probes_ = 0;
};

}  // namespace sluice
