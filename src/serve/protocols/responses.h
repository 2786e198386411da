// OpenAI's Responses API. Nothing is stored, so each request carries the whole history.
// responses_request.cc and responses_history.cc read its requests, and responses_response.cc writes
// its responses.
#pragma once

#include "serve/protocols/call.h"
#include "serve/protocols/conversation.h"

namespace sluice::api {

// The CallReader of /v1/responses.
Call ReadResponsesCall(const Json& json, const ServedModel& served, const std::string& key,
                       const ReserveMemory& reserve);

// Reads `instructions` and `input`. The conversation must have the request's tools already.
void ReadResponsesHistory(const Field& body, Conversation& conversation);
// Reads a `text.format`, which the request or one of its items may give.
void ReadTextFormat(const Field& format, ChatRequest& chat);

// `echo` has the members that a response repeats of its request.
std::unique_ptr<Responder> MakeItemResponder(const std::string& key, Values echo, ToolNames tools);

}  // namespace sluice::api
