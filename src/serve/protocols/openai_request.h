// Reads requests of OpenAI's Chat Completions and Completions APIs, with vLLM's further sampling
// fields.
#pragma once

#include <string>

#include "base/json/field.h"
#include "engine/generation/query.h"
#include "serve/protocols/conversation.h"

namespace sluice::api {

enum class Endpoint { kChat, kCompletions };

// What the client asked of the response's form.
struct OpenAiForm {
  Endpoint endpoint = Endpoint::kChat;
  std::string model;       // Empty if the request names no model.
  bool echo = false;       // The response begins with the prompt.
  bool token_ids = false;  // vLLM's `return_token_ids`.
  // The request had the older `functions`, so a call comes back as `function_call`.
  bool function_call = false;
  ToolNames tools;
  Warnings warnings;
};

struct OpenAiRequest {
  OpenAiForm form;
  Query query;
};

// Reads a chat body into `conversation`, which must be empty. Throws kInput, naming the field.
void ReadChatBody(const Field& body, Effort default_effort, Conversation& conversation);

// Ignores unknown fields. Throws an Error that names a field which is wrong or cannot be honoured.
OpenAiRequest ReadOpenAiRequest(Endpoint endpoint, const Json& json, const TextProcessor& processor,
                                const Defaults& defaults, const ReserveMemory& reserve = nullptr);

}  // namespace sluice::api
