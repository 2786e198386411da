#pragma once

#include <atomic>

#include "base/background_thread.h"
#include "serve/server/access.h"
#include "serve/server/dispatcher.h"

namespace sluice::server {

// What each path does. Bodies are decoded on a thread of their own, so that a long one holds up
// neither the network nor the engine.
class Routes final : public HttpHandler {
 public:
  // All must outlive it.
  Routes(const Access& access, const api::ServedModel& served, Quota& queue, ServerStats& stats,
         Dispatcher& dispatcher)
      : access_(access), served_(served), queue_(queue), stats_(stats), dispatcher_(dispatcher) {}

  std::optional<HttpResponse> HandleHead(const HttpHead& head) override;
  void HandleBody(const HttpHead& head, HttpBody body, std::shared_ptr<Channel> channel) override;
  HttpResponse Refuse(const HttpHead& head, const api::Fault& fault) override;
  Headers CommonHeaders(const HttpHead& head) override;

 private:
  // Those that take no body, and need no key; and those that need one. Absent for other paths.
  std::optional<HttpResponse> GetWithoutKey(const HttpHead& head) const;
  std::optional<HttpResponse> GetWithKey(const HttpHead& head) const;
  // Gives the client its response, or to the dispatcher, unless it returns a fault.
  std::optional<api::Fault> Decode(const std::string& body, Client& client);
  std::optional<api::Fault> SendLookUp(std::string json, Client& client);
  // Gives the call to the dispatcher, if it fits the context and the memory.
  std::optional<api::Fault> Admit(api::Call call, Client& client);

  const Access& access_;
  const api::ServedModel& served_;
  Quota& queue_;
  ServerStats& stats_;
  Dispatcher& dispatcher_;
  std::atomic<bool> has_seen_salt_ = false;
  BackgroundThread decoder_;
};

}  // namespace sluice::server
