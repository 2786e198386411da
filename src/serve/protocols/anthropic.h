// Anthropic's Messages API. anthropic_request.cc and anthropic_history.cc read its requests, and
// anthropic_response.cc writes its responses.
#pragma once

#include "serve/protocols/call.h"
#include "serve/protocols/conversation.h"

namespace sluice::api {

// The CallReader of /v1/messages.
Call ReadMessagesCall(const Json& json, const ServedModel& served, const std::string& key,
                      const ReserveMemory& reserve);
// Returns the response of /v1/messages/count_tokens. It throws as a CallReader does.
Values CountMessageTokens(const Json& json, const ServedModel& served,
                          const ReserveMemory& reserve);

// Reads `system` and `messages`. The conversation must have the request's tools already.
void ReadMessagesHistory(const Field& body, Conversation& conversation);

// `max_tokens` is what the client asked for. An answer that is cut off sooner has reached the end
// of the context.
std::unique_ptr<Responder> MakeMessageResponder(const std::string& key, std::string model,
                                                size_t max_tokens, Warnings warnings);

}  // namespace sluice::api
