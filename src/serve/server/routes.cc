#include "serve/server/routes.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/unique_key.h"
#include "engine/generation/query_memory.h"
#include "serve/http/request_memory.h"
#include "serve/protocols/anthropic.h"
#include "serve/protocols/lookups.h"
#include "serve/protocols/openai.h"
#include "serve/protocols/responses.h"
#include "serve/server/metrics.h"
#include "serve/server/page.h"

namespace sluice::server {
namespace {

using api::Fault;
using api::Status;

// A route has either `read`, if it runs the model, or `look_up`, if it does not.
struct PostRoute {
  std::string_view path;
  api::CallReader read = nullptr;
  api::Values (*look_up)(const Json&, const api::ServedModel&, const ReserveMemory&) = nullptr;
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

std::optional<HttpResponse> Routes::HandleHead(const HttpHead& head) {
  if (const std::optional<Fault> fault = access_.CheckSource(head)) return Refuse(head, *fault);
  if (head.method == "OPTIONS") return HttpResponse{.type = "text/plain"};
  std::optional<HttpResponse> response = GetWithoutKey(head);
  if (!response) {
    if (const std::optional<Fault> fault = access_.CheckKey(head)) return Refuse(head, *fault);
    response = GetWithKey(head);
  }
  if (!response && PostRouteAt(head.path) == nullptr) {
    return Refuse(head, {Status::kNotFound,
                         fmt::format("there is nothing at {}. The base URL ends with /v1 for "
                                     "OpenAI's clients, and without it for Anthropic's.",
                                     head.path),
                         "there is nothing at its path."});
  }
  if (const char* method = response ? "GET" : "POST"; head.method != method) {
    response = Refuse(head, {Status::kWrongMethod, fmt::format("{} takes {}.", head.path, method),
                             fmt::format("its path takes {}.", method)});
    response->headers.emplace_back("Allow", method);
  }
  if (const std::string coding = Lowered(head.Header("content-encoding"));
      !response && !coding.empty() && coding != "identity") {
    return Refuse(head, {Status::kInvalid, "Content-Encoding is not supported. Send plain JSON."});
  }
  return response;
}

std::optional<HttpResponse> Routes::GetWithoutKey(const HttpHead& head) const {
  if (head.path != "/health") return PageFile(head.path);
  const Phase phase = stats_.phase;
  return HttpResponse{phase == Phase::kReady ? 200 : 503,
                      fmt::format(R"({{"status":"{}"}})", PhaseName(phase))};
}

std::optional<HttpResponse> Routes::GetWithKey(const HttpHead& head) const {
  const auto json = [](const api::Values& values) { return HttpResponse{200, api::Dump(values)}; };
  if (head.path == "/metrics")
    return HttpResponse{200, MetricsText(stats_), "text/plain; version=0.0.4; charset=utf-8"};
  if (head.path == "/status")
    return HttpResponse{
        200, StatusJson(stats_, served_, !access_.has_several_keys() && !has_seen_salt_)};
  if (head.path == "/v1/models" || head.path == "/v1/models/")
    return json(api::ModelsJson(served_, VendorOf(head)));
  // Any name means the one model, as it does in a request's body.
  if (head.path.starts_with("/v1/models/")) return json(api::ModelJson(served_, VendorOf(head)));
  if (head.path == "/tokenizer_info" && served_.processor.has_tokenizer())
    return json(api::TokenizerInfo(served_));
  return std::nullopt;
}

void Routes::HandleBody(const HttpHead& head, HttpBody body, std::shared_ptr<Channel> channel) {
  // The slot is taken before the phase is checked, since a draining server ends once no slot is
  // taken.
  Quota::Lease queue_slot(queue_);
  if (!queue_slot.Resize(1)) {
    return channel->Send(Refuse(
        head, {Status::kBusy, fmt::format("{} requests are under way, which is the limit that "
                                          "--max-queue sets. Try again later.",
                                          queue_.limit())}));
  }
  if (stats_.phase == Phase::kDraining)
    return channel->Send(Refuse(head, {Status::kUnavailable, "the server is shutting down."}));
  const auto task = std::make_shared<std::pair<std::string, Client>>(
      std::move(body.bytes),
      Client{PostRouteAt(head.path)->path, VendorOf(head), access_.ScopeOf(head),
             std::move(channel), std::move(queue_slot), std::move(body.memory),
             Quota::Lease(dispatcher_.planned_answers())});
  decoder_.Add([this, task] {
    Client& client = task->second;
    const std::optional<Fault> fault = Decode(task->first, client);
    if (!fault) return;
    // The client may ask again at once, and must not find this request's memory still taken.
    std::string().swap(task->first);
    client.memory.Resize(0);
    stats_.NoteRefusal(client.route, *fault);
    client.channel->Send(FaultResponse(client.vendor, *fault));
  });
}

std::optional<Fault> Routes::Decode(const std::string& body, Client& client) {
  const size_t decoding_bytes = DecodingBytes(body);
  std::optional<Fault> refusal = Reserve(client.memory, decoding_bytes);
  if (refusal) return refusal;
  if (!IsValidUtf8(body)) return Fault{Status::kInvalid, "the body is not valid UTF-8."};
  const ReserveMemory reserve = [&](size_t grammar_bytes) {
    refusal =
        Reserve(client.memory, std::max(client.memory.size(), decoding_bytes + grammar_bytes));
    if (refusal) throw Error(ErrorKind::kMemory, refusal->message);
  };
  try {
    const PostRoute& route = *PostRouteAt(client.route);
    if (route.look_up != nullptr)
      return SendLookUp(
          api::Dump(route.look_up(ParseJson(body, api::kMaxBodyValues), served_, reserve)), client);
    // The parsed body must be gone before Admit gives its memory back.
    api::Call call =
        route.read(ParseJson(body, api::kMaxBodyValues), served_, UniqueKey(), reserve);
    return Admit(std::move(call), client);
  } catch (const Error& error) {
    if (refusal && error.kind() == ErrorKind::kMemory) return refusal;
    Fault fault = api::FaultOf(error);
    fault.status = Status::kInvalid;
    return fault;
  } catch (const std::exception& error) {
    return Fault{Status::kFailed, error.what(), "reading it failed unexpectedly."};
  }
}

std::optional<Fault> Routes::SendLookUp(std::string json, Client& client) {
  if (std::optional<Fault> fault = Reserve(client.memory, json.size())) return fault;
  client.channel->WhenOver([&stats = stats_, route = client.route,
                            memory = std::make_shared<Quota::Lease>(std::move(client.memory))](
                               ResponseEnd end) { stats.NoteLookUp(route, end); });
  client.channel->Send({.body = std::move(json)});
  return std::nullopt;
}

std::optional<Fault> Routes::Admit(api::Call call, Client& client) {
  if (call.query.scope != CacheScope()) has_seen_salt_ = true;
  call.query.scope = client.scope.Within(call.query.scope);
  // One request may plan only three quarters of the answers' memory, which leaves room for small
  // ones. The scheduler checks that the whole answer can fit.
  const uint64_t max_planned = client.answer_memory.limit() / 4 * 3;
  std::optional<Fault> fault = api::FitContext(call, client.vendor, served_.context);
  api::LowerMaxTokens(call.query, max_planned);
  if (!fault) fault = Reserve(client.memory, api::WaitingBytes(call.query) + call.responder_bytes);
  if (!fault)
    fault = Reserve(client.answer_memory,
                    std::min(api::ExpectedAnswerBytes(call.query), max_planned), "answers");
  if (!fault)
    dispatcher_.Post(
        std::make_unique<InFlightRequest>(std::move(call), served_.processor, client, stats_));
  return fault;
}

// An unknown path may hold private text, so it is recorded as "other".
HttpResponse Routes::Refuse(const HttpHead& head, const Fault& fault) {
  stats_.NoteRefusal(PostRouteAt(head.path) != nullptr ? head.path : "other", fault);
  return FaultResponse(VendorOf(head), fault);
}

Headers Routes::CommonHeaders(const HttpHead& head) {
  Headers headers = access_.CorsHeaders(head);
  headers.emplace_back("Cache-Control", "no-store");
  headers.emplace_back("X-Content-Type-Options", "nosniff");
  return headers;
}

}  // namespace sluice::server
