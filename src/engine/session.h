#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/route_trace.h"
#include "engine/sampler.h"

namespace sluice {

struct Request {
  std::vector<TokenId> prompt;
  std::optional<size_t> max_tokens;  // Absent: until a stop token or the model's last position.
  std::vector<TokenId> stop_tokens;
  Sampling sampling;
  const RouteTrace* forced_routes = nullptr;

  Watcher watcher;
  // Any of these may be left empty. The last two hear, in order, of each position that is computed;
  // asking for a prompt's logits costs a product with the head for each.
  std::function<void(TokenId)> on_token;
  std::function<void(size_t position, std::span<const float> logits)> on_logits;
  std::function<void(size_t position, std::span<const uint32_t> experts)> on_routes;
};

// Takes the id as text, since a front end may meet one too large for any integer.
[[noreturn]] void FailOutsideVocabulary(std::string_view id, size_t vocabulary);

enum class Finish { kStop, kLength, kInterrupted, kFailed };

struct PhaseStats {
  double seconds = 0;
  double waiting_seconds = 0;  // Of those, with nothing to compute until a read ended.
  size_t passes = 0;
  double flops = 0;
  uint64_t spine_bytes = 0;  // Read from the drives.
  ExpertTraffic experts;
  WeightTraffic host_weights;
  std::vector<DriveTraffic> drives;
};

struct Answer {
  std::vector<TokenId> tokens;  // With the stop token, if one ended it.
  Finish finish = Finish::kInterrupted;
  std::optional<Error> error;  // Why, if it failed.
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of the prompt, those that an earlier request had computed.
  PhaseStats load;
  PhaseStats prefill;  // Up to the first token.
  PhaseStats decode;
};

struct SessionOptions {
  // Keeps a copy of the recurrent state from before the last request, so that a prompt which was
  // interrupted or is changed does not cost the whole text again.
  bool can_undo = false;
};

// One text that grows from request to request. A prompt that begins with what was computed before
// computes only the rest, and gives the same logits (on a GPU, if the engine is strict). It must
// not outlive its engine.
class Session : private RowListener {
 public:
  explicit Session(Engine& engine, const SessionOptions& options = {});

  // Shares out the memory as for a prompt of that length, and reads nothing.
  void Plan(size_t prompt_tokens);
  // Reads the weights that will stay in memory beside a prompt of that length. Generate does so
  // itself where needed. False if it was stopped.
  bool Load(size_t prompt_tokens, const Watcher& watcher);

  // Throws Error, before any work if the request is invalid or cannot fit. An error after the first
  // token is returned instead, beside the tokens, which may have taken hours. After an error or an
  // interruption the session takes further requests.
  Answer Generate(const Request& request);

 private:
  void CheckRequest(const Request& request);
  MemorySize MemoryNeeded(size_t positions, size_t pass_rows) const;
  void CheckRoom(size_t positions);
  // The most rows, of those from `from` up to `positions`, that one pass has room for.
  size_t PassRows(size_t from, size_t positions);
  void Claim(size_t positions, size_t pass_rows);

  void KeepCommonPrefix(std::span<const TokenId> prompt);
  bool Prefill(std::span<const TokenId> prompt);
  Finish Decode(std::vector<TokenId>& tokens);
  void DecodeKeepingTokens(Answer& answer);
  void StartPass(std::span<const TokenId> tokens, size_t logit_rows, Precision precision);
  bool FinishPass(const std::function<void(double fraction_done)>& progress);
  // Sets `stats` to what `work` takes.
  void Measure(PhaseStats& stats, const std::function<void()>& work);

  void OnLogits(size_t position, std::span<const float> logits) override;
  void OnRoute(size_t position, size_t moe_layer, std::span<const uint32_t> experts,
               std::span<const float> weights) override;
  std::span<const uint32_t> ForcedRoute(size_t position, size_t moe_layer) override;

  Engine& engine_;
  SessionOptions options_;
  MemoryBudget::Claim claim_;
  const Request* request_ = nullptr;  // During Generate.

  std::optional<Sequence> sequence_;  // Made once there is room for it.
  Snapshot before_request_;
  std::unique_ptr<Pass> pass_;  // An interrupted one stays, and goes on if the next prompt fits it.
  size_t pass_start_ = 0;
  bool pass_gives_logits_ = false;
  std::vector<uint32_t> pass_routes_;  // By position, then layer; only if they are asked for.
  std::vector<float> logits_;          // After the sequence's last token, if pass_gives_logits_.
  size_t passes_ = 0;
  double flops_ = 0;
};

}  // namespace sluice
