#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/scheduler/batch_plan.h"
#include "engine/scheduler/image_queue.h"

namespace sluice {

// One pass, and what its rows mean to the jobs in it. It holds their sequences until Finish.
class RunningBatch {
 public:
  // The room must be prepared for the lineup.
  RunningBatch(Engine& engine, SequenceMemory& room, const BatchPlan& plan);
  ~RunningBatch();

  // As Engine::Step. After it has thrown, only FailAll is left to call.
  void Step();
  bool done() const { return pass_->done(); }
  // Whether another pass may run before its next step.
  bool can_yield() const { return worked_ && !pass_->reading_experts(); }

  size_t rows() const { return rows_; }
  double rows_left() const;
  double rows_done() const { return static_cast<double>(rows_) - rows_left(); }
  bool has_prompts() const { return has_prompts_; }
  void ListSequences(std::vector<const Sequence*>& sequences) const;

  // Whether any of its jobs still waits for it.
  bool wanted() const;
  // Whether a prompt in it may be asked for again.
  bool may_be_wanted() const;
  // Spends no more on prompts that nobody waits for, unless they are well under way and may return.
  void DropUnwanted();
  // For a pass that was paused: gives a new job the longest of its texts that the job begins with.
  // False if there is none.
  bool Adopt(const JobPtr& job);

  struct Summary {
    size_t sequences = 0;
    size_t tokens = 0;  // Drawn.
    PhaseStats stats;
  };
  // Saves prefixes, and hands the sequences back. A job gets none if there is no room for its copy.
  Summary Finish();
  void FailAll(const Error& error);

 private:
  struct Node : RowListener {
    void OnLogits(size_t position, std::span<const float> row) override;
    void OnRoute(size_t position, size_t moe_layer, std::span<const uint32_t> experts,
                 std::span<const float> weights) override;
    std::span<const uint32_t> ForcedRoute(size_t position, size_t moe_layer) override;
    // All of a leg's jobs have the same scope.
    const CacheScope& scope() const { return through.front()->scope(); }
    bool wanted() const;
    bool may_return() const;
    // Of its positions up to `end`, drafts included.
    bool Matches(const Job& job, size_t end) const;

    std::unique_ptr<Sequence> sequence;
    Node* parent = nullptr;
    size_t from = 0;
    size_t to = 0;  // Before the drafts.
    std::vector<JobPtr> through;
    std::vector<JobPtr> ending;
    bool decodes = false;
    bool saved = false;
    bool dropped = false;
    bool owes_logits = false;  // Of position `to - 1`.
    StateBlockPtr logits;      // Room for those, if they are to be saved.
    const RouteTrace* forced_routes = nullptr;
    size_t moe_layers = 0;
    std::vector<uint32_t> routes;  // By position, then layer; only if they are asked for.
  };

  Segment Seat(Node& node, std::span<const TokenId> tokens, size_t drafts);
  void QueueImages(const Node& node);
  void StepImages();
  void Drop(Node& node);
  double fraction_done() const;
  MemorySize size() const { return memory_.PassSize(rows_) + images_.size(); }
  size_t KeepDrafts(Node& node);
  void ReportRoutes(const Node& node);
  void HandBack(Node& node);
  void EndPass();

  Engine& engine_;
  SequenceMemory& memory_;
  size_t rows_;
  bool has_prompts_;
  PhaseStats start_;
  bool worked_ = false;
  std::deque<Node> nodes_;  // A parent comes before its children.
  std::optional<Pass> pass_;
  ImageQueue images_{engine_};
};

}  // namespace sluice
