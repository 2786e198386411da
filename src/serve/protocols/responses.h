// OpenAI's Responses API. Nothing is stored, so each request carries the whole history.
// responses_request.cc reads its requests, and responses_response.cc writes its responses.
#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

// The CallReader of /v1/responses.
Call ReadResponsesCall(const Json& json, const ServedModel& served, const std::string& key,
                       const ReserveMemory& reserve);

// `echo` has the members that a response repeats of its request.
std::unique_ptr<Responder> MakeItemResponder(const std::string& key, Values echo);

}  // namespace sluice::api
