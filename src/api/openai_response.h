#pragma once

#include <span>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "api/exchange.h"
#include "api/openai_request.h"

namespace sluice::api {

// For an exchange that is done, and has no error. `key` makes the id, and `model` stands where the
// request named none.
nlohmann::ordered_json OpenAiResponse(const OpenAiForm& form, const Exchange& exchange,
                                      const Lexicon& lexicon, std::string_view key,
                                      std::string_view model);

// The body of a response with status 400.
nlohmann::ordered_json OpenAiRefusal(std::string_view message);

// As a chat choice's `logprobs.content`.
nlohmann::ordered_json ScoresJson(std::span<const TokenScore> scores, const Lexicon& lexicon);

}  // namespace sluice::api
