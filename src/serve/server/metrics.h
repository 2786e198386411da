#pragma once

#include <string>

#include "serve/protocols/call.h"
#include "serve/server/records.h"

namespace sluice::server {

// In Prometheus's text format.
std::string MetricsText(const Records& records);
// What the page shows of the machine.
// Which experts were used tells much about a text, so `with_experts` must be false unless all
// clients have the same scope.
std::string StatusJson(const Records& records, const api::ServedModel& served, bool with_experts);

}  // namespace sluice::server
