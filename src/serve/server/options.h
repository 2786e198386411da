#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/generation/query.h"
#include "engine/request.h"
#include "serve/server/access.h"

namespace sluice::server {

struct Options {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  AccessOptions access;
  HttpLimits limits;
  size_t max_queue = 256;  // Requests under way, running or not.
  double keep_alive_seconds = 10;
  std::optional<size_t> context;  // Absent: as long as the model and the budget allow.
  api::Defaults defaults;
  // If set, it may change each request just before the scheduler gets it, on the engine's thread.
  std::function<void(Request&)> adjust_request;
};

}  // namespace sluice::server
