#pragma once

#include "base/json/field.h"

namespace sluice::api {

// Refuses what the chat format could encode but a client cannot have meant, as Moonshot's service
// does. All throw kInput, naming the field.
void CheckChatBody(const Field& body);
void CheckResponseFormat(const Field& format);

}  // namespace sluice::api
