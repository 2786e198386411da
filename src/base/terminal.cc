#include "base/terminal.h"

#include <cstdint>

#include <fmt/format.h>

#include "base/utf8.h"

namespace sluice {
namespace {

constexpr char32_t kControlPictures = 0x2400;
constexpr char32_t kDeletePicture = 0x2421;

bool IsC1Control(char32_t code) { return code >= 0x80 && code <= 0x9F; }

// Bidirectional controls can make a line read differently from what it holds.
bool IsBidiControl(char32_t code) {
  return (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string SafeForTerminal(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const Utf8Char next = ReadUtf8(text);
    const std::string_view bytes = text.substr(0, next.bytes);
    text.remove_prefix(next.bytes);
    if (next.code == '\r' && (text.empty() || text.front() == '\n')) continue;

    if (next.status != Utf8Char::kValid) {
      for (const char byte : bytes) safe += fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte));
    } else if (next.code < 0x20 && next.code != '\n' && next.code != '\t') {
      AppendUtf8(kControlPictures + next.code, safe);
    } else if (next.code == 0x7F) {
      AppendUtf8(kDeletePicture, safe);
    } else if (IsC1Control(next.code) || IsBidiControl(next.code)) {
      safe += fmt::format("<U+{:04X}>", static_cast<uint32_t>(next.code));
    } else {
      safe += bytes;
    }
  }
  return safe;
}

}  // namespace sluice
