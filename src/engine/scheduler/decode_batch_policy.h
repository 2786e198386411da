// Decides whether a decode pass takes all running sequences or only the oldest. Sequences in one
// pass share the spine but compete for the expert cache, so where the drives are the limit a small
// batch can be slower than one sequence. The oldest then gets just enough passes alone to keep the
// total close to the speed of one sequence after another.
#pragma once

#include "engine/stats.h"

namespace sluice {

class DecodeBatchPolicy {
 public:
  // Whether the next decode pass should take all sequences.
  bool together() const;
  // Estimates how many passes from now on will take only the oldest sequence.
  double PassesAlone() const;

  // A batch that has grown far beyond the last one is tried at once, since large batches gain.
  void NoteReady(size_t sequences);
  // Learns from a pass without prefill rows, in which `sequences` got `tokens` in all.
  void Note(size_t sequences, size_t tokens, const PhaseStats& pass);

 private:
  void NoteAlone(size_t tokens, const PhaseStats& pass);
  void NoteTogether(size_t tokens, const PhaseStats& pass);
  void Charge(size_t tokens, double seconds);

  bool cache_matters_ = false;     // Whether batches wait for the drives, and the cache has hits.
  bool alone_hits_cache_ = false;  // Whether the latest pass of one sequence had hits.
  size_t together_sequences_ = 0;  // The size of the latest batch.
  double together_seconds_ = 0;    // The time of a token in the latest batch.
  double alone_seconds_ = 0;       // The mean time of a token of one sequence alone.
  size_t alone_samples_ = 0;
  size_t tokens_since_alone_ = 0;
  // The part of recent tokens that were decoded alone, and so of what the expert cache holds.
  double alone_share_ = 1;
  double credit_seconds_ = 0;  // Negative while batching has lost more time than is allowed.
};

}  // namespace sluice
