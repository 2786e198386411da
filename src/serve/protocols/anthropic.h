#pragma once

#include "serve/protocols/call.h"

// Anthropic's Messages API.
namespace sluice::api {

// A CallReader.
Call ReadMessagesCall(const Json& json, const ServedModel& served, const std::string& key,
                      const ReserveMemory& reserve);
// The response of /v1/messages/count_tokens. It throws likewise.
Values CountMessageTokens(const Json& json, const ServedModel& served,
                          const ReserveMemory& reserve);

// `max_tokens` is what the client asked for: an answer that is cut sooner met the context's end.
std::unique_ptr<Responder> MakeMessageResponder(const std::string& key, std::string model,
                                                size_t max_tokens);

}  // namespace sluice::api
