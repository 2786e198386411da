#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

// `max_tokens` is what the client asked for: an answer that is cut sooner met the context's end.
std::unique_ptr<Responder> MakeMessageResponder(const std::string& key, std::string model,
                                                size_t max_tokens);

}  // namespace sluice::api
