// Computes one layer's routed experts for the rows of a pass, in the order in which their weights
// arrive. Every rank uses it for the experts that it owns, so all give the same bits.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/scratch.h"
#include "model/routing.h"
#include "weights/store/expert_request.h"

namespace sluice {

// The sizes of one routed expert. A use is one row going through one expert.
struct ExpertShape {
  size_t top_k = 0;
  size_t io_width = 0;     // The width of an expert's input and output.
  size_t inner_width = 0;  // The width between its up and its down projection.
  GluLimits limits;

  size_t use_scratch_floats() const { return io_width + 2 * inner_width; }
  double use_flops() const { return 6.0 * static_cast<double>(io_width * inner_width); }
};

// A runner lasts for one layer of one pass. Only the thread that uses the back end may call it.
class ExpertRunner {
 public:
  // Returns the rows that the results of `count` uses from `first_use` on are to be written to.
  using ResultRows = std::function<Tensor(size_t first_use, size_t count)>;

  // The results of consecutive uses.
  struct Results {
    size_t first_use;
    Tensor rows;
  };

  // Starts the reads. `precisions` has one for each row of the pass. All references but `routing`
  // must outlive the runner.
  ExpertRunner(Backend& backend, ExpertCache& cache, const ExpertShape& shape, size_t layer,
               const Routing& routing, std::span<const Precision> precisions);

  // The uses of all experts, this rank's or not. Uses are numbered in this order.
  const SortedUses& uses() const { return uses_; }
  bool done() const { return first_open_ == own_.size(); }

  // Computes up to `max_uses` of the uses before `end_use` whose experts have arrived.
  // `inputs` has a row for each row of the pass. Only the results that it returns are valid: an
  // expert that turns out to be damaged is read again, and a later step asks for its rows again.
  std::vector<Results> Step(const Tensor& inputs, size_t end_use, size_t max_uses, Scratch& scratch,
                            const ResultRows& results);

 private:
  // Some uses of one expert that has arrived.
  struct Ready {
    size_t expert;  // An index into own_.
    ExpertMatrices matrices;
    size_t count;
  };

  // On a unified GPU each step costs barriers and a submission, so steps are kept few. Few experts
  // take three: the cached ones, all but the last two to arrive, and those two. Only the last step
  // then comes after the reads.
  enum class Phase : uint8_t { kCached, kMost, kLast };

  // Returns false if the present phase must wait for more experts, and otherwise goes to the next.
  bool TryNextPhase();
  std::vector<Ready> FindReady(size_t end_use, size_t max_uses);
  // Returns the rows of `inputs` that `rows` lists.
  Tensor Gathered(const Tensor& inputs, std::span<const uint32_t> rows, Scratch& scratch);

  Backend& backend_;
  const ExpertShape& shape_;
  std::span<const Precision> precisions_;
  SortedUses uses_;
  std::vector<ExpertUses> own_;  // What is left of this rank's experts, in the request's order.
  size_t first_open_ = 0;        // All of own_ before this index are finished.
  std::optional<ExpertRequest> request_;
  Phase phase_ = Phase::kCached;
  FencePtr last_step_, step_before_;
};

}  // namespace sluice
