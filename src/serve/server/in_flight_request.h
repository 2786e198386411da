#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/stopwatch.h"
#include "serve/http/http.h"
#include "serve/protocols/call.h"
#include "serve/server/server_stats.h"

namespace sluice::server {

// Whom a response is for.
struct Client {
  std::string_view route;
  api::Vendor vendor;
  CacheScope scope;
  std::shared_ptr<Channel> channel;
  Quota::Lease queue_slot;     // In the queue.
  Quota::Lease memory;         // For its body, and then for its prompts and grammar.
  Quota::Lease answer_memory;  // What is planned for its answers.
  Stopwatch since;
};

HttpResponse FaultResponse(api::Vendor vendor, const api::Fault& fault);

// One call, from its scheduler to its client. After it is made, it is for the engine's thread,
// and after SendRest for the network's. It makes a response's text only as fast as the client
// reads.
class InFlightRequest {
 public:
  // Throws Error for what the model cannot honour, and then leaves `client` as it is.
  InFlightRequest(api::Call call, const api::TextProcessor& processor, Client& client,
                  ServerStats& stats);

  // `adjust_request` may be empty. From here on it must live until it is done, or the scheduler is
  // gone.
  void Start(Scheduler& scheduler, const std::function<void(Request&)>& adjust_request);
  // Looks for a hang-up, and breaks a silence. `queue` is what it waits for until its prompt
  // begins.
  void Poll(double keep_alive_seconds, const api::Progress& queue);
  // It ends with that error, at the scheduler's next step.
  void Abort(api::Fault fault);

  // Gives a delivery that is done to its connection, which destroys it when the response is over.
  static void SendRest(const std::shared_ptr<InFlightRequest>& in_flight);

  bool done() const { return done_; }
  const std::optional<Error>& error() const { return group_.error(); }
  // Since the last call.
  size_t TakeTokenCount() { return std::exchange(fresh_tokens_, 0); }

 private:
  struct PromptStart {
    double fraction_done;
    Stopwatch since;
  };

  void OnTokens(size_t reply, std::span<const OutputDelta> deltas);
  api::Progress ProgressOr(const api::Progress& queue) const;
  void Write(std::string piece);
  void WriteSteps();
  std::string TakeStep();
  // A BodySource, for a delivery that is done.
  bool NextPiece(std::string& piece);
  Outcome MakeOutcome() const;

  api::Call call_;
  api::ReplyGroup group_;
  Client client_;
  ServerStats& stats_;
  bool begun_ = false;  // The status has been sent.
  bool done_ = false;
  std::optional<api::Fault> fault_;
  std::deque<api::ReplyStep> steps_;  // Those that the stream has no events for yet.
  Stopwatch silence_;
  std::vector<double> prompt_fractions_;  // For each reply.
  std::optional<PromptStart> prompt_start_;
  std::optional<double> first_token_seconds_;
  size_t fresh_tokens_ = 0;
};

}  // namespace sluice::server
