#pragma once

#include <string_view>

#include "api/dialects/fault.h"
#include "api/dialects/openai_request.h"
#include "api/exchange.h"

namespace sluice::api {

// For an exchange that is done, and has no error. `key` makes the id, and `model` stands where the
// request named none.
Values OpenAiResponse(const OpenAiForm& form, const Exchange& exchange, const Lexicon& lexicon,
                      std::string_view key, std::string_view model);

// Its parts: all but the choices and the usage, and the usage.
Values OpenAiHead(const OpenAiForm& form, std::string_view key, std::string_view model);
Values OpenAiUsage(const Usage& usage);

}  // namespace sluice::api
