// Takes all rows of a pass through one layer's routed experts, so that each expert is read at most
// once, and sums their weighted outputs. A Pass owns one, and uses it for each layer in turn.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/expert_runner.h"
#include "model/peers.h"

namespace sluice {

// Experts are computed as they arrive, but summed by expert number, since drive timing must not
// change the logits. So the uses, sorted by expert, go in waves. A wave's results wait in a buffer
// of bounded size until all are there, including those of other ranks.
class RoutedExperts {
 public:
  static size_t MaxWaveUses(const Backend& backend) { return 4 * backend.tile_rows(); }
  static MemorySize Size(const Backend& backend, const ExpertShape& shape, size_t rows);

  // `precisions` has one for each of the pass's rows. `peers` may be null.
  RoutedExperts(Backend& backend, ExpertCache& cache, Peers* peers, const ExpertShape& shape,
                std::vector<Precision> precisions);

  // Both have a row for each row of the pass. The inputs must be written before the first Step, and
  // the sums are complete once done() is true.
  Tensor inputs() const { return inputs_; }
  Tensor sums() const { return sums_; }

  // Starts reading the experts that `routing` names, here and on the other ranks.
  void Begin(size_t layer, const Routing& routing);
  // Computes at most `max_uses` uses. Returns how many it did, plus those that other ranks have
  // sent; 0 means that all are being waited for.
  size_t Step(size_t max_uses, Scratch& scratch);
  bool done() const { return !runner_; }

 private:
  void NextWave();

  Backend& backend_;
  ExpertCache& cache_;
  Peers* peers_;
  ExpertShape shape_;
  std::vector<Precision> precisions_;
  Buffer inputs_;
  Buffer sums_;
  Buffer results_;  // A row for each use of the wave.

  std::optional<ExpertRunner> runner_;
  std::unique_ptr<Peers::RemoteExpertCall> remote_call_;
  size_t wave_first_expert_ = 0;
  size_t wave_begin_ = 0;  // The wave is the uses from here up to `wave_end_`.
  size_t wave_end_ = 0;
  size_t wave_left_ = 0;  // The wave's results that are still missing.
};

}  // namespace sluice
