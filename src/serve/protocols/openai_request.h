#pragma once

#include <string>

#include "base/json/field.h"
#include "engine/generation/query.h"

// Requests in OpenAI's dialect, with vLLM's further sampling fields.
namespace sluice::api {

enum class Endpoint { kChat, kCompletions };

// What the client asked of the response's form.
struct OpenAiForm {
  Endpoint endpoint = Endpoint::kChat;
  std::string model;  // May be empty.
  bool echo = false;
  bool token_ids = false;
};

struct OpenAiRequest {
  OpenAiForm form;
  Query query;
};

// Refuses a chat body that the chat format could encode but a client cannot have meant, as
// Moonshot's service does. Throws kInput, naming the field.
void CheckChatBody(const Field& body);

// Unknown fields are ignored. One that is wrong, or cannot be honoured, throws an Error that names
// it.
OpenAiRequest ReadOpenAiRequest(Endpoint endpoint, const Json& json, const TextProcessor& processor,
                                const Defaults& defaults, const ReserveMemory& reserve = nullptr);

}  // namespace sluice::api
