// The responses that need no forward pass: the list of models, and the tokenizer's routes.
#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

Values ModelJson(const ServedModel& served, Vendor vendor);
Values ModelsJson(const ServedModel& served, Vendor vendor);

// /tokenize, /detokenize and /tokenizer_info, in vLLM's forms. They throw as a CallReader does.
// They compile no grammar, so they ignore `reserve`.
Values Tokenize(const Json& json, const ServedModel& served, const ReserveMemory& reserve);
Values Detokenize(const Json& json, const ServedModel& served, const ReserveMemory& reserve);
Values TokenizerInfo(const ServedModel& served);

}  // namespace sluice::api
