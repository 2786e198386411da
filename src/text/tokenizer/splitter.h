// Cuts a text into the pieces that a tiktoken.model merges. The file has no pattern of its own, so
// this follows Moonshot's published tokenizer. Both functions take valid UTF-8.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace sluice {

// Moonshot's tokenizer encodes long text in parts. That changes the ids, so the same cuts are made
// here: every 400,000 characters, and every 25,000 within a run of blanks or of non-blanks.
std::vector<std::string_view> CutLongText(std::string_view text);

// Returns the length in bytes of the first piece of `text`, which must not be empty. No token spans
// two pieces.
size_t FirstPieceLength(std::string_view text);

}  // namespace sluice
