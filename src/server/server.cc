#include "server/server.h"

#include "server/routes.h"

namespace sluice::server {
namespace {

// A full queue must leave room to ask for /health.
HttpLimits LimitsOf(const Options& options) {
  constexpr size_t kSpareConnections = 256;
  HttpLimits limits = options.limits;
  limits.connections = options.max_queue + kSpareConnections;
  return limits;
}

size_t ContextOf(const Options& options, const Scheduler& scheduler) {
  const size_t most = scheduler.MostPositions();
  if (options.context > most) {
    Fail(ErrorKind::kUsage, "--context {} is past the {} that the model and the memory allow.",
         *options.context, most);
  }
  return options.context.value_or(most);
}

}  // namespace

Server::Server(Options options)
    : options_(std::move(options)),
      access_(options_.host, options_.access),
      http_(options_.host, options_.port, LimitsOf(options_)) {}

void Server::Run(Engine& engine, const std::string& model_name, const Operator& chief) {
  const api::Lexicon lexicon(engine.checkpoint());
  const Script script(options_.script, lexicon);
  api::Offer offer = {lexicon, options_.defaults, model_name};
  Quota queue(options_.max_queue);
  Records records;
  Dispatcher dispatcher(engine, queue, records, options_.script.empty() ? nullptr : &script,
                        options_.keep_alive_seconds);
  offer.context = ContextOf(options_, dispatcher.scheduler());
  Routes routes(access_, offer, queue, records, dispatcher);

  http_.Start(routes, dispatcher.transit_bytes());
  struct Stopper {
    HttpServer& http;
    ~Stopper() { http.Stop(); }
  } const stopper{http_};
  chief.log(fmt::format("Listening on {}, for texts of up to {} tokens.", url(), offer.context));
  dispatcher.Run(chief);
}

}  // namespace sluice::server
