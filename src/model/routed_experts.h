#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/expert_runner.h"
#include "model/peers.h"

namespace sluice {

// Takes all rows of a pass through one layer's experts, so that each expert is read at most once.
//
// Experts are computed as they arrive, but summed by number: drive timing must not change the
// logits. So the uses, sorted by expert, go in waves. A wave's results wait in a buffer of bounded
// size until all are there, other machines' included.
class RoutedExperts {
 public:
  static size_t MaxWaveUses(const Backend& backend) { return 4 * backend.tile_rows(); }
  static MemorySize Size(const Backend& backend, const ExpertShape& shape, size_t rows);

  // `precisions` has one for each of the pass's rows. `peers` may be null.
  RoutedExperts(Backend& backend, ExpertCache& cache, Peers* peers, const ExpertShape& shape,
                std::vector<Precision> precisions);

  // A row for each of the pass's rows. Inputs must be written before the first Step.
  Tensor inputs() const { return inputs_; }
  Tensor sums() const { return sums_; }

  // Starts the reads.
  void Begin(size_t layer, const Routing& routing);
  // Computes at most `max_uses`, and returns how many, with those that peers have sent: none if
  // all are being waited for.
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
  size_t wave_begin_ = 0;
  size_t wave_end_ = 0;
  size_t wave_left_ = 0;
};

}  // namespace sluice
