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

}  // namespace sluice::api
