// The server's routes: what each method and path does. To add a route, edit routes.cc:
//   - A POST route is a row of kPostRoutes. The row names a CallReader if the route runs the model
//     (see protocols/call.h), or else a function like those in protocols/lookups.h.
//   - A GET route is a branch of GetWithKey, or of GetWithoutKey if it needs no API key.
// Then test it in tests/serve/server, add a POST route to calls_fuzzer.cc there, and list it in
// docs/server.md.
#pragma once

#include <atomic>

#include "base/background_thread.h"
#include "serve/server/access.h"
#include "serve/server/dispatcher.h"

namespace sluice::server {

// Runs on the network's thread. Bodies are decoded on a thread of their own, so that a long one
// holds up neither the network nor the engine.
class Routes final : public HttpHandler {
 public:
  // All arguments must outlive the routes.
  Routes(const Access& access, const api::ServedModel& served, Quota& queue, ServerStats& stats,
         Dispatcher& dispatcher)
      : access_(access), served_(served), queue_(queue), stats_(stats), dispatcher_(dispatcher) {}

  std::optional<HttpResponse> HandleHead(const HttpHead& head) override;
  void HandleBody(const HttpHead& head, HttpBody body, std::shared_ptr<Channel> channel) override;
  HttpResponse Refuse(const HttpHead& head, const api::Fault& fault) override;
  Headers CommonHeaders(const HttpHead& head) override;

 private:
  // The GET routes that need no API key, and those that need one. Both return nothing for a path
  // that is not theirs.
  std::optional<HttpResponse> GetWithoutKey(const HttpHead& head) const;
  std::optional<HttpResponse> GetWithKey(const HttpHead& head) const;
  // Parses and tokenizes `body`, on the decoder's thread. Then it either responds or passes
  // `client` on to the dispatcher. If it returns a fault, it has done neither.
  std::optional<api::Fault> Decode(const std::string& body, Client& client);
  // Sends `json`, and keeps its memory reserved until the response is over.
  std::optional<api::Fault> SendLookUp(std::string json, Client& client);
  // Gives the call to the dispatcher, if it fits the context and the memory.
  std::optional<api::Fault> Admit(api::Call call, Client& client);

  const Access& access_;
  const api::ServedModel& served_;
  Quota& queue_;
  ServerStats& stats_;
  Dispatcher& dispatcher_;
  std::atomic<bool> has_seen_salt_ = false;  // Whether any request has had a `cache_salt`.
  BackgroundThread decoder_;
};

}  // namespace sluice::server
