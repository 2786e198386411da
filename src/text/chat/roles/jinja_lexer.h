// Cuts a Jinja template into its text and tags, with the settings that transformers gives Jinja
// (trim_blocks and lstrip_blocks). Nothing is evaluated.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

struct JinjaPiece {
  enum class Kind : char { kText = 'T', kExpression = 'E', kStatement = 'S' };

  Kind kind;
  std::string text;  // For kText: what it renders, after whitespace control.
  // For a tag: its names, numbers, signs and strings. A string is a double quote followed by its
  // decoded value.
  std::vector<std::string> tokens;
};

// Leaves out comments and empty text. Returns nothing if a tag or a string is not closed, or a
// string has an escape other than those for quotes, backslashes, tabs and line ends.
std::optional<std::vector<JinjaPiece>> LexJinja(std::string_view jinja);

}  // namespace sluice
