#include "server/delivery.h"

#include <numeric>

#include <nlohmann/json.hpp>

namespace sluice::server {
namespace {

constexpr double kProgressSeconds = 0.5;

}  // namespace

HttpResponse FaultResponse(api::Vendor vendor, const api::Fault& fault) {
  HttpResponse response = {static_cast<int>(fault.status),
                           api::Dump(api::FaultJson(vendor, fault))};
  if (fault.status == api::Status::kBusy) response.headers = {{"Retry-After", "10"}};
  if (fault.status == api::Status::kNoKey) response.headers = {{"WWW-Authenticate", "Bearer"}};
  return response;
}

Delivery::Delivery(api::Call call, const api::Lexicon& lexicon, Client& client, Records& records)
    : call_(std::move(call)),
      exchange_(lexicon, std::move(call_.query)),
      client_(std::move(client)),
      records_(records),
      prompt_fractions_(exchange_.replies().size()) {
  exchange_.on_progress = std::bind_front(&Delivery::OnTokens, this);
}

void Delivery::Start(Scheduler& scheduler, const Script* script) {
  const auto adjust = [&](size_t reply, Request& request) {
    request.may_return = true;
    request.watcher.progress = [this, reply](Task, double fraction_done) {
      prompt_fractions_[reply] = fraction_done;
      if (!prompt_start_) prompt_start_ = {fraction_done};
    };
    if (script != nullptr) script->Direct(request);
  };
  try {
    exchange_.Submit(scheduler, adjust, [this] { Conclude(); });
    if (call_.streams) Write(call_.responder->Begin(exchange_));
  } catch (const Error& error) {
    fault_ = api::FaultOf(error);
    Conclude();
  }
}

void Delivery::OnTokens(size_t reply, std::span<const OutputDelta> deltas) {
  if (!exchange_.replies()[reply].finished()) {
    ++fresh_tokens_;
    first_token_seconds_ = first_token_seconds_.value_or(client_.since.seconds());
  }
  if (!call_.streams) return;
  std::string events = call_.responder->Add(exchange_, reply, deltas);
  if (!events.empty()) Write(std::move(events));
}

void Delivery::Attend(double keep_alive_seconds, const api::Progress& queue) {
  if (done_) return;
  if (client_.channel->hung_up()) return exchange_.Cancel();
  if (silence_.seconds() < (call_.reports_progress ? kProgressSeconds : keep_alive_seconds)) return;
  if (call_.streams) {
    Write(call_.responder->KeepAlive(ProgressOr(queue)));
  } else if (client_.channel->can_break_off()) {
    Write("\n");  // JSON may begin with blanks. Interim statuses would break common clients.
  }
}

api::Progress Delivery::ProgressOr(const api::Progress& queue) const {
  if (first_token_seconds_) return {"answer", 1};
  if (!prompt_start_) return queue;
  api::Progress progress = {"prompt",
                            std::reduce(prompt_fractions_.begin(), prompt_fractions_.end()) /
                                static_cast<double>(prompt_fractions_.size())};
  if (const double gained = progress.fraction_done - prompt_start_->fraction_done; gained > 0)
    progress.seconds_left = prompt_start_->since.seconds() * (1 - progress.fraction_done) / gained;
  return progress;
}

void Delivery::Write(std::string piece) {
  silence_ = Stopwatch();
  if (std::exchange(begun_, true)) return client_.channel->Write(std::move(piece));
  client_.channel->Begin({200,
                          std::move(piece),
                          call_.streams ? "text/event-stream" : "application/json",
                          {{"X-Accel-Buffering", "no"}}});
}

void Delivery::Abandon(api::Fault fault) {
  fault_ = std::move(fault);
  exchange_.Cancel();
}

void Delivery::Conclude() {
  done_ = true;
  Outcome outcome = {.usage = exchange_.usage(),
                     .first_token_seconds = first_token_seconds_,
                     .seconds = client_.since.seconds()};
  if (error()) fault_ = api::FaultOf(*error());
  if (fault_) {
    outcome.status = static_cast<int>(fault_->status);
    outcome.ending = fault_->status == api::Status::kInvalid ? "refused." : fault_->message;
    SendFault(*fault_);
  } else if (client_.channel->hung_up()) {
    outcome.status = Outcome::kHungUp;
    outcome.ending = "the client hung up.";
  } else {
    outcome.ending = fmt::format("{}.", exchange_.replies().front().finish_reason());
    SendAnswer();
  }
  records_.NoteOutcome(client_.route, outcome);
}

void Delivery::SendAnswer() {
  std::string text = call_.streams ? call_.responder->End(exchange_)
                                   : api::Dump(call_.responder->Whole(exchange_));
  if (!begun_) return client_.channel->Send({.body = std::move(text)});
  Write(std::move(text));
  client_.channel->End();
}

void Delivery::SendFault(const api::Fault& fault) {
  HttpResponse response = FaultResponse(client_.vendor, fault);
  if (!begun_) return client_.channel->Send(std::move(response));
  Write(call_.streams ? call_.responder->Fail(fault) : response.body);
  // The status has said 200, so clients would take a body that ends for an answer.
  call_.streams ? client_.channel->End() : client_.channel->BreakOff();
}

}  // namespace sluice::server
