#pragma once

#include <string>

#include "serve/protocols/call.h"
#include "serve/server/server_stats.h"

namespace sluice::server {

// In Prometheus's text format.
std::string MetricsText(const ServerStats& stats);
// What the page shows of the machine.
// Which experts were used tells much about a text, so `with_experts` must be false unless all
// clients have the same scope.
std::string StatusJson(const ServerStats& stats, const api::ServedModel& served, bool with_experts);

}  // namespace sluice::server
