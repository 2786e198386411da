#pragma once

#include <string>

#include "api/dialects/call.h"
#include "server/records.h"

namespace sluice::server {

// In Prometheus's text format.
std::string MetricsText(const Records& records);
// What the page shows of the machine.
std::string StatusJson(const Records& records, const api::Offer& offer);

}  // namespace sluice::server
