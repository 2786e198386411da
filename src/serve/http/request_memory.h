#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "serve/http/quota.h"
#include "serve/protocols/fault.h"

// The memory that a request takes outside the engine, which the server limits with quotas.
namespace sluice::server {

// Makes the part that large, or says why it cannot be. `purpose` is what the quota is for.
std::optional<api::Fault> Reserve(Quota::Lease& lease, size_t bytes,
                                  std::string_view purpose = "requests");

// At most what a body takes while it is parsed and tokenized, itself included.
size_t DecodingBytes(std::string_view body);

}  // namespace sluice::server
