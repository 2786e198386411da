#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/generation/query.h"

// Requests in OpenAI's dialect, with vLLM's further sampling fields.
namespace sluice::api {

enum class Endpoint { kChat, kCompletions };

std::optional<Endpoint> EndpointAt(std::string_view path);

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

// Unknown fields are ignored. One that is wrong, or cannot be honoured, throws an Error that names
// it.
OpenAiRequest ReadOpenAiRequest(Endpoint endpoint, const Json& json, const TextProcessor& processor,
                                const Defaults& defaults, const ReserveMemory& reserve = nullptr);

}  // namespace sluice::api
