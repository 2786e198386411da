// OpenAI's Chat Completions and Completions APIs, as the server offers them. openai.cc writes their
// streams. Reading a request (openai_request.h) and writing a whole response (openai_response.h)
// are shared with batches.
#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

// The CallReaders of /v1/chat/completions and /v1/completions.
Call ReadChatCall(const Json& json, const ServedModel& served, const std::string& key,
                  const ReserveMemory& reserve);
Call ReadCompletionCall(const Json& json, const ServedModel& served, const std::string& key,
                        const ReserveMemory& reserve);

}  // namespace sluice::api
