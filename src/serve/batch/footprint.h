#pragma once

#include <cstdint>
#include <string_view>

#include "base/json/json.h"

// The memory that reading a request takes, so that the command line can refuse one before it is
// parsed or tokenized. The figures are upper bounds.
namespace sluice::batch {

// The engine sets memory aside for the heap's small things, and so much of it may go to an input.
inline constexpr uint64_t kUnclaimedBytes = 2'000'000;

// A prompt is copied a few times, and a text that is one long word needs 40 bytes for each of its
// own while it is merged. A prompt that could be computed needs far more for its KV cache.
inline constexpr uint64_t kTokenizingBytesPerByte = 48;

// JSON is held as text, as parsed strings, and in its canonical form, each in a buffer that
// doubles.
inline constexpr uint64_t kParsingBytesPerByte = 6;
// What parsing `json` takes, with its values.
uint64_t ParsingBytes(std::string_view json);
// What turning a parsed request body into tokens and images takes.
uint64_t TokenizingBytes(const Json& body);

}  // namespace sluice::batch
