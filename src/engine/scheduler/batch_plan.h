// The plan for one pass of continuous batching: which jobs decode in it and with which drafts,
// which prompts are prefilled and how far, and how much memory all that takes.
#pragma once

#include "engine/scheduler/job.h"
#include "engine/scheduler/sequence_memory.h"

namespace sluice {

struct BatchPlan {
  std::vector<JobPtr> decode_jobs;
  std::vector<std::vector<TokenId>> drafts;  // The draft tokens of each decode job.
  std::vector<JobPtr> prefill_jobs;
  std::vector<PrefixNode> nodes;  // The rows of the prefill jobs, to which its indices refer.

  bool empty() const { return decode_jobs.empty() && prefill_jobs.empty(); }
  std::vector<JobPtr> jobs() const;
  size_t rows() const;
  // The rows that it would take to prefill all of the prompts in one pass.
  size_t WantedRows() const;
  // Drops the latest prefill jobs, and any that is too long by itself, until WantedRows() is at
  // most `max_rows`.
  void KeepShortPrompts(size_t max_rows);
  // All that the pass will allocate.
  MemorySize Size(SequenceMemory& memory, size_t vocabulary) const;

  // Chunked prefill: sets `nodes` to as many rows as `fits` allows, and at most `max_rows`. `fits`
  // judges this plan as it is at each call. Returns false if no row fits.
  bool FitNodes(size_t max_rows, const std::function<bool()>& fits);
  void FailAll(const Error& error) const;
};

// Divides `wanted` rows into as few passes as `fits` and `max_rows` allow, and returns the rows of
// the first, or 0 if none fits. Passes of equal size leave the most room for weights.
size_t RowsOfEqualPasses(size_t wanted, size_t max_rows, const std::function<bool(size_t)>& fits);

}  // namespace sluice
