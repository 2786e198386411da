// Turns the Hub's error responses into words for the user.
#pragma once

#include <string>

#include "weights/hub/http_get.h"
#include "weights/hub/token.h"

namespace sluice::hub {

// The status, with the server's own explanation if it gave one: `status 403 ("...")`. The result
// is of bounded length and safe to print on a terminal.
std::string DescribeStatus(const HttpHead& head);

// Whether the account has used up its download allowance, which no further try can change.
bool IsOverAllowance(const HttpHead& head);

// What the user can do about a 4xx response, in whole sentences. `token` is what was sent.
std::string RemedyForRefusal(const HttpHead& head, const AccessToken& token);

}  // namespace sluice::hub
