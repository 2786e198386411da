#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "model/model.h"
#include "weights/store/store.h"

namespace sluice {

// Tokens that go on from where a sequence stands.
struct Segment {
  Sequence* sequence = nullptr;
  std::span<const TokenId> tokens;
  size_t logit_rows = 1;  // The listener gets the logits of this many, counted from the end.
  RowListener* listener = nullptr;
  Precision precision = Precision::kFloat32;
  size_t speculative_rows = 0;  // The last so many, not all, wait for Model::Keep.
  // An earlier segment's sequence, from whose end this one, which is empty, goes on. It may be
  // dropped only after this one.
  const Sequence* parent = nullptr;
  size_t variant = 0;  // For a model with several spines.
};

// One sweep of the model over a ragged batch of rows: prompts, generated tokens, or any mixture.
// No row's result depends on the others, or on how the work was cut into steps.
//
// Between steps it holds no spine weights, so it can wait for any time while other passes run.
// Everything that it is given must outlive it, except the tokens. Not thread-safe.
class Pass {
 public:
  // All that a pass of so many rows allocates; sequences and weights are extra.
  static MemorySize Size(const Model& model, const Backend& backend, size_t rows);
  // Of any pass.
  static uint64_t LargestScratchBytes(const Model& model, const Backend& backend);
  // Of one call to the back end. Logits, which may be far wider, are only outputs.
  static uint64_t LargestInputBytes(const Model& model, const Backend& backend);

  // The sequences must be distinct and settled, and the tokens inside the vocabulary.
  Pass(const Model& model, Backend& backend, Store& store, std::span<const Segment> segments);

  // Does about `flops` of the work, and at least one row's. False if it could do none because
  // weights are on their way. Step it again before another pass, which would take their place.
  // After it has thrown, the pass can only be destroyed.
  bool Step(double flops);
  bool done() const { return stage_ == model_.stages.size(); }
  // Whether it holds read buffers, which another pass would have to do without.
  bool reading_experts() const { return !activations_.experts.done(); }

  // Once the tokens are embedded, and until the next step, other rows may be put in their place.
  bool embedded() const { return stage_ > 0; }
  Tensor EmbeddingsOf(const Sequence& sequence) const;

  // Spends nothing more on the sequence, which stays unsettled, and touches it no more.
  void Drop(const Sequence& sequence);

  double flops_done() const { return flops_done_; }
  double flops_total() const { return flops_total_; }

 private:
  struct Member {
    Run all;
    size_t logit_rows;
    size_t variant;
    bool dropped = false;
  };

  // The member's rows that `stage` runs on, from pass row `from` on.
  static Run Remaining(const Member& member, const Stage& stage, size_t from);
  std::vector<Run> NextRuns(const Stage& stage, double flops) const;
  bool StepRows(const Stage& stage, double flops);
  bool StepExperts(double flops);
  bool WantsPrefetch(const Stage& stage);
  void SkipFinishedStages();

  const Model& model_;
  Backend& backend_;
  Store& store_;
  size_t rows_;
  size_t scratch_floats_;
  Scratch scratch_;
  Activations activations_;
  std::vector<Member> members_;

  size_t stage_ = 0;
  size_t next_row_ = 0;
  double flops_done_ = 0;
  double flops_total_ = 0;
};

}  // namespace sluice
