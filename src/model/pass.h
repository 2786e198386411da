// One forward pass over a ragged batch of rows from any number of sequences: prefill, decode, or
// any mixture. All rows finish a stage before any starts the next, so a pass reads each weight at
// most once. The caller drives it in short steps, which do not wait for experts or for the spine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "model/model.h"
#include "weights/store/store.h"

namespace sluice {

// One sequence's part of a pass: the tokens that are appended to it.
struct Segment {
  Sequence* sequence = nullptr;
  std::span<const TokenId> tokens;
  size_t logit_rows = 1;  // The listener gets the logits of this many last tokens.
  RowListener* listener = nullptr;
  Precision precision = Precision::kFloat32;
  // So many last tokens, but never all, are speculative until Model::Keep commits or forgets them.
  size_t speculative_rows = 0;
  // For prompts that share a prefix within the pass: an earlier segment's sequence, from whose end
  // this one, which must be empty, goes on. The parent may be dropped only after this one.
  const Sequence* parent = nullptr;
  size_t variant = 0;  // Which stages run on it, in a model with several spines.
};

// No row's result depends on the other rows, or on how the work was cut into steps.
//
// Between steps a pass holds no spine weights, so it can wait for any time while other passes run.
// Everything that it is given must outlive it, except the tokens. Not thread-safe.
class Pass {
 public:
  // All that a pass of `rows` rows allocates. Sequences and weights are not included.
  static MemorySize Size(const Model& model, const Backend& backend, size_t rows);
  // The scratch memory of the largest possible pass.
  static uint64_t LargestScratchBytes(const Model& model, const Backend& backend);
  // The most bytes of input that one call to the back end gets. Logits, which may be far wider, are
  // only outputs.
  static uint64_t LargestInputBytes(const Model& model, const Backend& backend);

  // The sequences must be distinct and settled, and the tokens inside the vocabulary.
  Pass(const Model& model, Backend& backend, Store& store, std::span<const Segment> segments);

  // Does about `flops` of the work, and at least one row's. Returns false if it could do none
  // because weights are on their way. Step it again before another pass, whose weights would take
  // their place. After it has thrown, the pass can only be destroyed.
  bool Step(double flops);
  bool done() const { return stage_ == model_.stages.size(); }
  // Whether it holds read buffers, which another pass would have to do without.
  bool reading_experts() const { return !activations_.experts.done(); }

  // Once the tokens are embedded, and until the next step, the caller may overwrite the rows of
  // EmbeddingsOf, as it does for images.
  bool embedded() const { return stage_ > 0; }
  Tensor EmbeddingsOf(const Sequence& sequence) const;

  // Stops computing `sequence`, which stays unsettled. The pass does not touch it again.
  void Drop(const Sequence& sequence);

  double flops_done() const { return flops_done_; }
  double flops_total() const { return flops_total_; }

 private:
  // One segment's rows, and what is wanted of them.
  struct Entry {
    Run all;
    size_t logit_rows;
    size_t variant;
    bool dropped = false;
  };

  // Returns the rows of `entry` that `stage` runs on, from pass row `from` on.
  static Run Remaining(const Entry& entry, const Stage& stage, size_t from);
  // Chooses the next tile: rows of one precision that cost about `flops` and fit the scratch.
  std::vector<Run> NextRuns(const Stage& stage, double flops) const;
  bool StepRows(const Stage& stage, double flops);
  bool StepExperts(double flops);
  bool WantsPrefetch(const Stage& stage);
  // Moves on to the next stage that has work. On the way it starts the expert reads that a finished
  // prefetch or routing stage calls for, and after the last stage it settles the sequences.
  void SkipFinishedStages();

  const Model& model_;
  Backend& backend_;
  Store& store_;
  size_t rows_;
  size_t scratch_floats_;
  Scratch scratch_;
  Activations activations_;
  std::vector<Entry> entries_;

  size_t stage_ = 0;
  size_t next_row_ = 0;
  double flops_done_ = 0;
  double flops_total_ = 0;
};

}  // namespace sluice
