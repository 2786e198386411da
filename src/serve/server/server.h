#pragma once

#include <string>

#include "engine/engine.h"
#include "serve/server/dispatcher.h"

namespace sluice::server {

// Serves an engine over HTTP.
class Server {
 public:
  // Checks the options and takes the port, before any time is spent on a model. Throws Error.
  explicit Server(Options options);

  // As Dispatcher::Run; the calling thread is the engine's. Only once.
  void Run(Engine& engine, const api::TextProcessor& processor, const std::string& model_name,
           const Callbacks& callbacks);

 private:
  Options options_;
  Access access_;
  HttpServer http_;
};

}  // namespace sluice::server
