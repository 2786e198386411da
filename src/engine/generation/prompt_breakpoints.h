// Turns what the text of a prompt tells about later prompts into a request's breakpoints.
#pragma once

#include "engine/generation/query.h"
#include "engine/request.h"

namespace sluice::api {

// Sets the fields of `request` that say where its prompt is saved in the prefix cache. `processor`
// and `opening` must outlive the request.
void SetBreakpoints(const TextProcessor& processor, const Opening& opening, Request& request);

}  // namespace sluice::api
