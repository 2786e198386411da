#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "api/dialects/fault.h"
#include "api/query.h"
#include "server/quota.h"

// The memory that a request takes outside the engine. All draw on one quota.
namespace sluice::server {

// Makes the part that large, or says why it cannot be.
std::optional<api::Fault> Hold(Quota::Part& part, size_t bytes);

// At most what a body takes while it is parsed and tokenized, itself included.
size_t DecodingBytes(std::string_view body);
// What a query's prompts take until it is answered.
size_t WaitingBytes(const api::Query& query);

}  // namespace sluice::server
