#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// The contents of a user's text file as UTF-8 without a byte-order mark. Line ends stay as they
// are.
//
// Reads UTF-8; UTF-16 and UTF-32 with a mark; and UTF-16 without one where its NUL bytes make it
// evident. Anything else, or a NUL character, throws kInput, naming `source` and the offset.
std::string DecodeTextFile(std::string_view bytes, const std::string& source);

// The lines of such a file, without their ends. Those of a UTF-8 file are left unchecked, so that a
// fault costs only its line.
std::vector<std::string> SplitTextFile(std::string_view bytes, const std::string& source);

}  // namespace sluice
