#pragma once

#include "api/dialects/call.h"

// Anthropic's Messages API.
namespace sluice::api {

// A CallReader.
Call ReadMessagesCall(const Json& json, const Offer& offer, const std::string& key,
                      const ReserveMemory& reserve);
// The response of /v1/messages/count_tokens. It throws likewise.
Values CountMessageTokens(const Json& json, const Offer& offer, const ReserveMemory& reserve);

}  // namespace sluice::api
