#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

// The CallReader of OpenAI's Responses API. Nothing is stored: each request has the whole history.
Call ReadResponsesCall(const Json& json, const ServedModel& served, const std::string& key,
                       const ReserveMemory& reserve);

}  // namespace sluice::api
