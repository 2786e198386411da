#pragma once

#include "serve/protocols/call.h"

// The responses that need no pass through the model.
namespace sluice::api {

Values ModelJson(const ServedModel& served, Vendor vendor);
Values ModelsJson(const ServedModel& served, Vendor vendor);

// In vLLM's forms. They throw as a CallReader does.
Values Tokenize(const Json& json, const ServedModel& served, const ReserveMemory& reserve);
Values Detokenize(const Json& json, const ServedModel& served, const ReserveMemory& reserve);
Values TokenizerInfo(const ServedModel& served);

}  // namespace sluice::api
