#pragma once

#include "api/dialects/call.h"

// The responses that need no pass through the model.
namespace sluice::api {

Values ModelJson(const Offer& offer, Vendor vendor);
Values ModelsJson(const Offer& offer, Vendor vendor);

// In vLLM's forms. They throw as a CallReader does.
Values Tokenize(const Json& json, const Offer& offer);
Values Detokenize(const Json& json, const Offer& offer);
Values TokenizerInfo(const Offer& offer);

}  // namespace sluice::api
