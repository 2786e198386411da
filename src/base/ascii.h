// String helpers that work on bytes, and so do not depend on the locale.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

// Returns `text` with its ASCII letters in lower case.
inline std::string Lowered(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

// Returns `text` with `to` in place of each `from`, which must not be empty.
inline std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (size_t at = text.find(from); at != text.npos; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return out.append(text);
}

}  // namespace sluice
