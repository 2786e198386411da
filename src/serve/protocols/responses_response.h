#pragma once

#include "serve/protocols/call.h"

namespace sluice::api {

// `echo` has the members that a response repeats of its request.
std::unique_ptr<Responder> MakeItemResponder(const std::string& key, Values echo);

}  // namespace sluice::api
