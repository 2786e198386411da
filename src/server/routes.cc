#include "server/routes.h"

#include <nlohmann/json.hpp>

#include "api/dialects/anthropic_request.h"
#include "api/dialects/lookups.h"
#include "api/dialects/openai_stream.h"
#include "api/dialects/responses_request.h"
#include "base/ascii.h"
#include "base/unique_key.h"
#include "server/metrics.h"
#include "server/page.h"
#include "server/transit.h"

namespace sluice::server {
namespace {

using api::Fault;
using api::Status;

// It has one of the two functions.
struct PostRoute {
  std::string_view path;
  api::CallReader read = nullptr;
  api::Values (*look_up)(const Json&, const api::Offer&) = nullptr;
};

constexpr PostRoute kPostRoutes[] = {
    {"/v1/chat/completions", api::ReadChatCall},
    {"/v1/completions", api::ReadCompletionCall},
    {"/v1/responses", api::ReadResponsesCall},
    {"/v1/messages", api::ReadMessagesCall},
    {"/v1/messages/count_tokens", nullptr, api::CountMessageTokens},
    {"/tokenize", nullptr, api::Tokenize},
    {"/detokenize", nullptr, api::Detokenize}};

const PostRoute* PostRouteAt(std::string_view path) {
  const PostRoute* route = std::ranges::find(kPostRoutes, path, &PostRoute::path);
  return route == std::end(kPostRoutes) ? nullptr : route;
}

api::Vendor VendorOf(const HttpHead& head) {
  const bool anthropic =
      head.path.starts_with("/v1/messages") || head.headers.contains("anthropic-version");
  return anthropic ? api::Vendor::kAnthropic : api::Vendor::kOpenAi;
}

}  // namespace

std::optional<HttpResponse> Routes::Screen(const HttpHead& head) {
  if (const std::optional<Fault> fault = access_.CheckSource(head)) return Refuse(head, *fault);
  if (head.method == "OPTIONS") return HttpResponse{.type = "text/plain"};
  std::optional<HttpResponse> response = OpenPage(head);
  if (!response) {
    if (const std::optional<Fault> fault = access_.CheckKey(head)) return Refuse(head, *fault);
    response = Report(head);
  }
  if (!response && PostRouteAt(head.path) == nullptr) {
    return Refuse(head, {Status::kNotFound,
                         fmt::format("there is nothing at {}. The base URL ends with /v1 for "
                                     "OpenAI's clients, and without it for Anthropic's.",
                                     head.path)});
  }
  if (const char* method = response ? "GET" : "POST"; head.method != method) {
    response = Refuse(head, {Status::kWrongMethod, fmt::format("{} takes {}.", head.path, method)});
    response->headers.emplace_back("Allow", method);
  }
  if (const std::string coding = Lowered(head.Header("content-encoding"));
      !response && !coding.empty() && coding != "identity") {
    return Refuse(head, {Status::kInvalid, "Content-Encoding is not supported. Send plain JSON."});
  }
  return response;
}

std::optional<HttpResponse> Routes::OpenPage(const HttpHead& head) const {
  if (head.path != "/health") return PageFile(head.path);
  const Phase phase = records_.phase;
  return HttpResponse{phase == Phase::kReady ? 200 : 503,
                      fmt::format(R"({{"status":"{}"}})", PhaseName(phase))};
}

std::optional<HttpResponse> Routes::Report(const HttpHead& head) const {
  const auto json = [](const api::Values& values) { return HttpResponse{200, api::Dump(values)}; };
  if (head.path == "/metrics")
    return HttpResponse{200, MetricsText(records_), "text/plain; version=0.0.4; charset=utf-8"};
  if (head.path == "/status")
    return HttpResponse{
        200, StatusJson(records_, offer_, !access_.has_several_keys() && !has_seen_salt_)};
  if (head.path == "/v1/models" || head.path == "/v1/models/")
    return json(api::ModelsJson(offer_, VendorOf(head)));
  // As in requests, any name means the one model.
  if (head.path.starts_with("/v1/models/")) return json(api::ModelJson(offer_, VendorOf(head)));
  if (head.path == "/tokenizer_info" && offer_.lexicon.has_tokenizer())
    return json(api::TokenizerInfo(offer_));
  return std::nullopt;
}

void Routes::Handle(const HttpHead& head, HttpBody body, std::shared_ptr<Channel> channel) {
  // The place comes first: a draining server ends once none is taken.
  Quota::Part place(queue_);
  if (!place.Resize(1)) {
    return channel->Send(Refuse(
        head, {Status::kBusy, fmt::format("{} requests are under way, which is the limit that "
                                          "--max-queue sets. Try again later.",
                                          queue_.limit())}));
  }
  if (records_.phase == Phase::kDraining)
    return channel->Send(Refuse(head, {Status::kUnavailable, "the server is shutting down."}));
  const auto task = std::make_shared<std::pair<std::string, Client>>(
      std::move(body.bytes),
      Client{PostRouteAt(head.path)->path, VendorOf(head), access_.ScopeOf(head),
             std::move(channel), std::move(place), std::move(body.memory)});
  decoder_.Add([this, task] {
    Client& client = task->second;
    const std::optional<Fault> fault = Decode(task->first, client);
    if (!fault) return;
    records_.NoteResponse(client.route, static_cast<int>(fault->status));
    client.channel->Send(FaultResponse(client.vendor, *fault));
  });
}

std::optional<Fault> Routes::Decode(const std::string& body, Client& client) try {
  if (std::optional<Fault> fault = Hold(client.memory, DecodingBytes(body))) return fault;
  if (!IsValidUtf8(body)) return Fault{Status::kInvalid, "the body is not valid UTF-8."};
  const Json json = ParseJson(body, api::kMostBodyValues);
  const PostRoute& route = *PostRouteAt(client.route);
  if (route.look_up != nullptr) {
    client.channel->Send({.body = api::Dump(route.look_up(json, offer_))});
    records_.NoteResponse(client.route, 200);
    return std::nullopt;
  }
  api::Call call = route.read(json, offer_, UniqueKey());
  if (call.query.scope != CacheScope()) has_seen_salt_ = true;
  call.query.scope = client.scope.Within(call.query.scope);
  std::optional<Fault> fault = api::FitContext(call, client.vendor, offer_.context);
  if (!fault) fault = Hold(client.memory, WaitingBytes(call.query));
  if (!fault)
    dispatcher_.Post(std::make_unique<Delivery>(std::move(call), offer_.lexicon, client, records_));
  return fault;
} catch (const Error& error) {
  return Fault{Status::kInvalid, error.what()};
} catch (const std::exception& error) {
  return Fault{Status::kFailed, error.what()};
}

// A path that is not ours may hold anything, so it is not recorded.
HttpResponse Routes::Refuse(const HttpHead& head, const Fault& fault) {
  records_.NoteResponse(PostRouteAt(head.path) != nullptr ? head.path : "other",
                        static_cast<int>(fault.status));
  return FaultResponse(VendorOf(head), fault);
}

Headers Routes::CommonHeaders(const HttpHead& head) {
  Headers headers = access_.CorsHeaders(head);
  headers.emplace_back("Cache-Control", "no-store");
  headers.emplace_back("X-Content-Type-Options", "nosniff");
  return headers;
}

}  // namespace sluice::server
