// Reads requests of OpenAI's Chat Completions and Completions APIs, with vLLM's further sampling
// fields. The server and batches both use it.
#pragma once

#include <string>

#include "base/json/field.h"
#include "engine/generation/query.h"

namespace sluice::api {

enum class Endpoint { kChat, kCompletions };

// What the client asked of the response's form.
struct OpenAiForm {
  Endpoint endpoint = Endpoint::kChat;
  std::string model;       // Empty if the request names no model.
  bool echo = false;       // The response begins with the prompt.
  bool token_ids = false;  // vLLM's `return_token_ids`.
};

struct OpenAiRequest {
  OpenAiForm form;
  Query query;
};

// Refuses a chat body that the chat format could encode but a client cannot have meant, as
// Moonshot's service does. Throws kInput, naming the field.
void CheckChatBody(const Field& body);

// Ignores unknown fields. Throws an Error that names a field which is wrong or cannot be honoured.
OpenAiRequest ReadOpenAiRequest(Endpoint endpoint, const Json& json, const TextProcessor& processor,
                                const Defaults& defaults, const ReserveMemory& reserve = nullptr);

}  // namespace sluice::api
