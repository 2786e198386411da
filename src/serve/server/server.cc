#include "serve/server/server.h"

#include <chrono>
#include <thread>

#include "engine/generation/query_memory.h"
#include "serve/server/routes.h"
#include "text/grammar/matcher.h"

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
  // A text that fills the context must leave room for its answer, also under a grammar.
  const size_t most =
      scheduler.MaxPositions(api::kOutputBytes + Matcher::kCacheBytes, api::AnswerTokenBytes({}));
  if (options.context > most) {
    Fail(ErrorKind::kUsage, "--context {} is past the {} that the model and the memory allow.",
         *options.context, most);
  }
  return options.context.value_or(most);
}

void WriteLog(Records& records, const Operator& chief) {
  for (const std::string& line : records.TakeLog()) chief.log(line);
}

// A request is not finished until its client has read the answer, or has met the idle timeout.
void AwaitSlowReaders(const HttpServer& http, Records& records, const Operator& chief) {
  for (size_t turn = 0; chief.order() == Order::kDrain; ++turn) {
    const size_t responses = http.responses_under_way();
    if (responses == 0) return;
    // Most responses have left by the second turn, and need no mention.
    if (turn == 1)
      chief.log(
          fmt::format("Sending the last responses: {}. A further signal ends them.", responses));
    WriteLog(records, chief);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace

Server::Server(Options options)
    : options_(std::move(options)),
      access_(options_.host, options_.access),
      http_(options_.host, options_.port, LimitsOf(options_)) {}

void Server::Run(Engine& engine, const api::TextProcessor& processor, const std::string& model_name,
                 const Operator& chief) {
  api::ServedModel served = {processor, options_.defaults, model_name};
  Quota queue(options_.max_queue);
  Records records;
  std::optional<Dispatcher> dispatcher;  // Declared first, since it must outlive the scheduler.
  Scheduler scheduler(engine);
  dispatcher.emplace(scheduler, engine.runner(), engine.memory(), queue, records, options_);
  served.context = ContextOf(options_, scheduler);
  Routes routes(access_, served, queue, records, *dispatcher);

  http_.Start(routes, dispatcher->request_memory_bytes());
  struct Stopper {
    HttpServer& http;
    Records& records;
    const Operator& chief;
    ~Stopper() {
      http.Stop();
      WriteLog(records, chief);
    }
  } const stopper{http_, records, chief};
  chief.log(
      fmt::format("Listening on {}, for texts of up to {} tokens.", http_.url(), served.context));
  dispatcher->Run(chief);
  AwaitSlowReaders(http_, records, chief);
}

}  // namespace sluice::server
