#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "base/error.h"

namespace sluice::api {

// A JSON value on its way out.
using Values = nlohmann::ordered_json;
// On one line, in ASCII, so that no reader finds a line end within it, nor a terminal a command.
std::string Dump(const Values& values);

// Whose shapes the errors and the list of models have.
enum class Vendor { kOpenAi, kAnthropic };

// Each is its HTTP status.
enum class Status {
  kInvalid = 400,
  kNoKey = 401,
  kForbidden = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kTooLarge = 413,
  kBusy = 429,
  kFailed = 500,
  kUnavailable = 503,
};

// Why a client gets no answer.
struct Fault {
  Status status;
  std::string message;
  bool exceeds_context = false;
};

Fault FaultOf(const Error& error);
// In the words that clients look for. `answer_tokens` is 0 if the prompt alone is too long.
Fault ContextFault(Vendor vendor, size_t prompt_tokens, size_t answer_tokens, size_t context);

Values FaultJson(Vendor vendor, const Fault& fault);

}  // namespace sluice::api
