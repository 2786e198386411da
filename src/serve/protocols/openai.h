// OpenAI's Chat Completions and Completions APIs. openai_request.h reads their requests,
// openai_response.h writes their whole responses, and openai.cc their streams.
#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

// The CallReaders of /v1/chat/completions and /v1/completions.
Call ReadChatCall(const Json& json, const ServedModel& served, const std::string& key,
                  const ReserveMemory& reserve);
Call ReadCompletionCall(const Json& json, const ServedModel& served, const std::string& key,
                        const ReserveMemory& reserve);

}  // namespace sluice::api
