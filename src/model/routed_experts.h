#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/scratch.h"
#include "model/peers.h"
#include "model/routing.h"
#include "weights/store/expert_request.h"

namespace sluice {

struct ExpertShape {
  size_t top_k = 0;
  size_t io_width = 0;
  size_t inner_width = 0;
  GluLimits limits;

  size_t use_scratch_floats() const { return io_width + 2 * inner_width; }
  double use_flops() const { return 6.0 * static_cast<double>(io_width * inner_width); }
};

// Appends a part for each run of `rows` that have one precision. `in` and `out` have a row for
// each.
void AddFeedForwards(const ExpertMatrices& expert, std::span<const uint32_t> rows,
                     std::span<const Precision> precisions, const Tensor& in, const Tensor& out,
                     std::vector<FeedForward>& parts);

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
  bool done() const { return !request_; }

 private:
  struct Job {
    size_t expert;  // Index into own_.
    ExpertMatrices matrices;
    size_t count;
  };

  std::vector<Job> ReadyJobs(size_t max_uses) const;
  void Compute(const std::vector<Job>& jobs, size_t uses, Scratch& scratch);
  void NextWave();

  Backend& backend_;
  ExpertCache& cache_;
  Peers* peers_;
  ExpertShape shape_;
  std::vector<Precision> precisions_;
  Buffer inputs_;
  Buffer sums_;
  Buffer results_;  // A row for each use of the wave.

  SortedUses uses_;
  std::vector<ExpertUses> own_;  // Of those experts, this machine's, as the request counts them.
  std::optional<ExpertRequest> request_;
  std::unique_ptr<Peers::RemoteExpertCall> remote_call_;
  size_t wave_first_own_ = 0;
  size_t wave_first_expert_ = 0;
  size_t wave_begin_ = 0;
  size_t wave_end_ = 0;
  size_t wave_left_ = 0;
};

}  // namespace sluice
