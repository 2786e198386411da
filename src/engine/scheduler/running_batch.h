// One pass under way, and what its rows mean to the jobs in it. It routes each row of logits to the
// jobs that share the row, verifies draft tokens, and holds the jobs' sequences until Finish.
#pragma once

#include "engine/scheduler/batch_plan.h"
#include "engine/scheduler/handover_queue.h"
#include "engine/scheduler/image_queue.h"

namespace sluice {

class RunningBatch {
 public:
  // SequenceMemory::Prepare must have made room for `plan`. The other arguments must outlive it.
  RunningBatch(ModelRunner& runner, SequenceMemory& memory, const PrefixCache& prefixes,
               const BatchPlan& plan);
  ~RunningBatch();

  // Works for a fraction of a second. After it has thrown, only FailAll may be called.
  void Step();
  bool done() const { return pass_->done(); }
  // Whether it can be paused for any time before its next step.
  bool can_yield() const { return worked_ && !pass_->reading_experts(); }
  // Whether a side pass may run before its next step.
  bool can_be_interrupted() const { return can_yield() || (worked_ && has_all_experts_); }

  size_t rows() const { return rows_; }
  double rows_left() const { return static_cast<double>(rows_) * (1 - fraction_done()); }
  double rows_done() const { return static_cast<double>(rows_) - rows_left(); }
  bool has_prompts() const { return has_prompts_; }
  void ListSequences(std::vector<const Sequence*>& sequences) const;

  // Whether any of its jobs still waits for it.
  bool wanted() const { return std::ranges::any_of(nodes_, &Node::wanted); }
  // Whether a client may send one of its prompts again.
  bool may_be_wanted() const { return std::ranges::any_of(nodes_, &Node::may_return); }
  // Stops computing prompts that nobody waits for, unless they are well under way and may return.
  void DropUnwanted();
  // Lets a waiting job join this paused pass, at the longest of its sequences that the job's prompt
  // begins with. Returns false if there is none, or if the prefix cache has a longer one.
  bool Adopt(const JobPtr& job);

  struct Summary {
    size_t sequences = 0;
    size_t tokens = 0;  // The tokens that were sampled, with the accepted drafts.
    PhaseStats stats;
  };
  // Commits the accepted drafts of a pass that is done, and gives its sequences to `handovers`.
  Summary Finish(HandoverQueue& handovers);
  void FailAll(const Error& error);

 private:
  // The rows of one sequence: a PrefixNode's prefill rows, or a decode row and its drafts.
  struct Node : RowListener {
    void OnLogits(size_t position, std::span<const float> row) override;
    void OnRoute(size_t position, size_t moe_layer, std::span<const uint32_t> experts,
                 std::span<const float> weights) override;
    std::span<const uint32_t> ForcedRoute(size_t position, size_t moe_layer) override;
    std::span<const uint32_t> ForcedPrediction(size_t position, size_t moe_layer) override;
    // All of a node's jobs have the same scope.
    const CacheScope& scope() const { return through.front()->scope(); }
    bool wanted() const { return !std::ranges::all_of(through, &Job::abandoned); }
    bool may_return() const;
    // Whether `job` has the same first `end` tokens as the sequence, whose drafts count too.
    bool Matches(const Job& job, size_t end) const;

    std::unique_ptr<Sequence> sequence;
    Node* parent = nullptr;
    size_t from = 0, to = 0;      // The positions of its rows, without the drafts.
    std::vector<JobPtr> through;  // The jobs that have these tokens.
    std::vector<JobPtr> ending;   // The jobs whose last rows in this pass are this node's.
    bool decodes = false;
    bool saved = false;  // Whether the sequence goes into the prefix cache at `to`.
    bool dropped = false;
    bool owes_logits = false;  // Whether the logits of position `to - 1` are still to come.
    StateBlockPtr logits;      // Room for those logits, if they are to be saved.
    size_t moe_layers = 0;
    std::vector<uint32_t> routes;  // Experts by position, then layer. Empty unless asked for.
  };

  // Prepares `node` for its results. The last `drafts` of `tokens` are speculative.
  Segment MakeSegment(Node& node, std::span<const TokenId> tokens, size_t drafts);
  void QueueImages(const Node& node);
  void StepImages();
  void StepModel();
  void Drop(Node& node);
  double fraction_done() const;
  MemorySize size() const { return memory_.PassSize(rows_) + images_.size(); }
  // Returns why the sequence of `node`, which has `length` tokens, would be saved.
  PrefixRole RoleOf(const Node& node, size_t length) const;
  // Commits the drafts that turned out to be the job's own tokens, and returns their number.
  size_t CommitDrafts(Node& node);
  void ReportRoutes(const Node& node);
  void EndPass();

  ModelRunner& runner_;
  SequenceMemory& memory_;
  const PrefixCache& prefixes_;
  size_t rows_;
  bool has_prompts_;
  PhaseStats start_;
  bool worked_ = false;
  bool is_awaited_;  // Whether it has a job of a group, beside which other clients may arrive.
  // Whether the experts that it is working on were all in a cache that has room to spare. It then
  // holds no read buffer.
  bool has_all_experts_ = false;
  std::deque<Node> nodes_;  // A parent comes before its children.
  std::optional<Pass> pass_;
  ImageQueue images_{runner_};
};

using PassPtr = std::unique_ptr<RunningBatch>;

}  // namespace sluice
