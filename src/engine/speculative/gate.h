#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/stats.h"

namespace sluice {

// Prices a pass's further rows in bytes and time, from the passes so far, and takes the drafts
// that raise the tokens to be expected for each second.
class DraftGate {
 public:
  struct Choice {
    std::vector<size_t> lengths;  // For each text.
    double tokens = 0;            // Expected.
    double seconds = 0;
  };

  // Of a pass that had no prompt rows.
  void Note(size_t rows, const PhaseStats& pass);

  double Seconds(size_t rows) const;
  // For each text in the pass, the chance that all its drafts up to each one are right.
  Choice Choose(std::span<const std::vector<double>> survival) const;

 private:
  // A cost of the form level * (1 + growth * (rows - 1)). Only passes that follow each other are
  // compared, so a level that drifts, as a cache warms, does not pass for growth.
  class Scaling {
   public:
    Scaling(double level, double usual_growth)
        : level_(level), usual_growth_(usual_growth), growth_(usual_growth) {}

    double At(size_t rows) const;
    void Note(size_t rows, double cost);

   private:
    double level_;
    double usual_growth_;
    double growth_;
    size_t last_rows_ = 0;
  };

  Scaling computing_seconds_{1, 0.3};
  // Without a cache K3's eighth row reads about half of what its first does; with one, nearly all.
  Scaling expert_bytes_{0, 0.85};
  double spine_bytes_ = 0;
  // Sums over recent passes.
  double read_bytes_ = 0, read_seconds_ = 0;
  double hidden_seconds_ = 0, could_hide_seconds_ = 0;
};

}  // namespace sluice
