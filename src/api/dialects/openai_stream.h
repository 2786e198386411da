#pragma once

#include "api/dialects/call.h"

namespace sluice::api {

// The CallReaders of /v1/chat/completions and /v1/completions.
Call ReadChatCall(const Json& json, const Offer& offer, const std::string& key,
                  const ReserveMemory& reserve);
Call ReadCompletionCall(const Json& json, const Offer& offer, const std::string& key,
                        const ReserveMemory& reserve);

}  // namespace sluice::api
