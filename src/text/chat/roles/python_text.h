// What Jinja's filters `trim` and `string` give, which are Python's str.strip and str.
#pragma once

#include <string>
#include <string_view>

#include "base/json/json.h"

namespace sluice {

// Returns `text` without the characters at its ends that Python calls spaces.
std::string_view PythonStrip(std::string_view text);

// Returns a string as it is, and another value as a Python literal, such as None or ['a', True].
// Within a list or a dictionary, no character beyond ASCII is escaped.
std::string PythonStr(const Json& value);

}  // namespace sluice
