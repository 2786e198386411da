#pragma once

// The two files of a tokenizer. Both readers throw kCheckpoint, naming `path`.

#include <filesystem>
#include <string_view>

#include "base/token.h"
#include "text/tokenizer/token_table.h"

namespace sluice {

// tiktoken.model: a line "<bytes in base64> <rank>" for each token, in order of rank.
TokenTable ParseOrdinaryTokens(std::string_view contents, const std::filesystem::path& path);

// tokenizer_config.json: the names of the 256 ids from `first_id` on, numbered from 0.
TokenTable ParseSpecialTokens(std::string_view contents, TokenId first_id,
                              const std::filesystem::path& path);

}  // namespace sluice
