#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/request.h"
#include "engine/scheduler/held_memory.h"
#include "engine/scheduler/prompt_tree.h"
#include "engine/speculative/proposals.h"

namespace sluice {

// One request inside a Scheduler: it turns logits into tokens, and knows when it is over.
class Job {
 public:
  Job(Request request, std::function<void(Answer)> on_answer, Engine& engine,
      Acceptance& acceptance, HeldMemory::Total held);

  const Request& request() const { return request_; }
  const CacheScope& scope() const { return request_.scope; }
  // The prompt, as MarkedPrompt gives it, and the answer so far.
  const std::vector<TokenId>& tokens() const { return tokens_; }
  bool answering() const { return tokens_.size() > request_.prompt.size(); }
  // It has ended, whether or not its caller knows yet.
  bool over() const { return over_; }
  // It was cancelled or has failed, so its caller need not wait for the end of a pass.
  bool abandoned() const {
    return over_ && (answer_.finish == Finish::kInterrupted || answer_.error);
  }
  // Whether it is ready for a pass: with only its last token to compute, or with a prompt.
  bool decoding() const {
    return ready() && answering() && sequence->tokens().size() + 1 == tokens_.size();
  }
  bool prompting() const { return ready() && !decoding(); }
  bool fresh() const { return prefill_passes_ + decode_passes_ == 0; }
  // Whether it may begin from a state that was computed for another, and leave its own to others.
  bool takes_prefixes() const;
  bool gives_prefixes() const { return request_.use_prefixes && request_.forced_routes == nullptr; }
  bool gives_ends() const { return gives_prefixes() && request_.keep_ends; }
  // Whether its rows may be another's too.
  bool shares() const { return gives_prefixes() && !request_.on_logits && !request_.on_routes; }
  Prompt AsPrompt(size_t computed) const {
    return {tokens_, computed, breakpoints, shares(), scope()};
  }
  // The first position whose logits it wants.
  size_t wanted_logits() const { return request_.on_logits ? heard_logits_ : tokens_.size() - 1; }

  size_t room_for_drafts() const;
  Proposals& proposals() { return proposals_; }
  void GatherProposals();

  // Its first rows are about to be computed, after so many that were not.
  void Begin(size_t cached_tokens);
  // Loading took this, since it began.
  void NoteLoad(const PhaseStats& load);
  // Of a position in tokens(). Those of the last give it a further token.
  void OnLogits(size_t position, std::span<const float> logits);
  void OnRoutes(size_t position, std::span<const uint32_t> experts);
  void OnProgress(double positions_done);
  // Of a pass that is over. `answering` is how it entered that.
  void NotePass(bool answering, size_t drafted, size_t accepted);

  void Cancel() { End(Finish::kInterrupted); }
  void Fail(const Error& error);
  // Gives the caller its answer, once.
  void Deliver();

  std::unique_ptr<Sequence> sequence;  // Null while it waits, or a pass has it.
  std::vector<size_t> breakpoints;     // Where its prompt is to be saved.
  bool in_pass = false;

 private:
  bool ready() const { return sequence && !over_; }
  void Draw(std::span<const float> logits);
  void End(Finish finish);
  // Fails this job alone if `work` throws Error.
  void Guarded(const std::function<void()>& work);

  Request request_;
  std::function<void(Answer)> on_answer_;
  Engine& engine_;
  Proposals proposals_;
  HeldMemory working_memory_;
  std::vector<TokenId> tokens_;
  Answer answer_;
  bool over_ = false;
  std::optional<PhaseStats> phase_start_;
  size_t prefill_passes_ = 0;
  size_t decode_passes_ = 0;
  // A parked job may compute a position twice.
  size_t heard_logits_ = 0;
  size_t heard_routes_ = 0;
};

using JobPtr = std::shared_ptr<Job>;

}  // namespace sluice
