// Request memory: what a request takes outside the engine, which the server limits with quotas.
#pragma once

#include <optional>
#include <string_view>

#include "serve/http/quota.h"
#include "serve/protocols/fault.h"

namespace sluice::server {

// Resizes `lease` to `bytes`, or returns the fault to send: 429 if other requests are in the way,
// and 413 if it could never fit. `purpose` names the quota in the message.
std::optional<api::Fault> Reserve(Quota::Lease& lease, size_t bytes,
                                  std::string_view purpose = "requests");

// Returns an upper bound on the memory that `body` takes while it is parsed and tokenized, itself
// included.
size_t DecodingBytes(std::string_view body);

}  // namespace sluice::server
