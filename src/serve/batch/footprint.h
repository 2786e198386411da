// Upper bounds on the memory that reading a request takes, so that the command line can refuse one
// before it is parsed or tokenized.
#pragma once

#include <string_view>

#include "base/json/json.h"

namespace sluice::batch {

// The engine sets memory aside for the heap's small objects. An input may use this much of it
// without a claim.
inline constexpr uint64_t kUnclaimedBytes = 2'000'000;

// A prompt is copied a few times, and a text that is one long word needs 40 bytes for each of its
// bytes during BPE merging. A prompt that could be computed needs far more for its KV cache.
inline constexpr uint64_t kTokenizingBytesPerByte = 48;

// JSON is held as text, as parsed strings, and in its canonical form, each in a buffer that
// doubles.
inline constexpr uint64_t kParsingBytesPerByte = 6;
// Returns the memory for parsing `json`, including the parsed values.
uint64_t ParsingBytes(std::string_view json);
// Returns the memory for turning a parsed request body into tokens and images.
uint64_t TokenizingBytes(const Json& body);

}  // namespace sluice::batch
