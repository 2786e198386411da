// Decides how many draft tokens a pass verifies. It prices further rows in bytes and time, from the
// passes so far, and takes the drafts that raise the expected tokens per second.
#pragma once

#include "engine/stats.h"

namespace sluice {

class DraftGate {
 public:
  struct Choice {
    std::vector<size_t> lengths;  // The number of drafts for each sequence.
    double tokens = 0;            // The tokens that the pass is expected to give.
    double seconds = 0;
  };

  // Learns from a pass that had no prefill rows.
  void Note(size_t rows, const PhaseStats& pass);

  // The expected time of a decode pass of `rows`.
  double Seconds(size_t rows) const;
  // `survival` has, for each sequence in the pass and each of its drafts, the chance that all its
  // drafts up to that one are right.
  Choice Choose(std::span<const std::vector<double>> survival) const;

 private:
  // A cost of the form level * (1 + growth * (rows - 1)). Only passes that follow each other are
  // compared, so a level that drifts, as a cache warms, does not pass for growth.
  class Scaling {
   public:
    Scaling(double level, double default_growth)
        : level_(level), default_growth_(default_growth), growth_(default_growth) {}

    double At(size_t rows) const;
    void Note(size_t rows, double cost);

   private:
    double level_;
    double default_growth_;
    double growth_;
    size_t last_rows_ = 0;
  };

  Scaling computing_seconds_{1, 0.3};
  // Without a cache K3's eighth row reads about half of what its first does; with one, nearly all.
  Scaling expert_bytes_{0, 0.85};
  double spine_bytes_ = 0;
  // Decaying sums over recent passes. Hidden time is reading that overlapped with arithmetic.
  double read_bytes_ = 0, read_seconds_ = 0;
  double hidden_seconds_ = 0, could_hide_seconds_ = 0;
};

}  // namespace sluice
