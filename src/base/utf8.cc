#include "base/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

namespace sluice {
namespace {

// Appends the repaired `bytes` but for an incomplete tail, which it returns.
std::string_view AppendRepaired(std::string_view bytes, std::string& out) {
  while (true) {
    const size_t valid = ValidUtf8Prefix(bytes);
    out += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return bytes;
    const Utf8Char fault = ReadUtf8(bytes);
    if (fault.status == Utf8Char::kIncomplete) return bytes;
    AppendUtf8(kReplacementCharacter, out);
    bytes.remove_prefix(fault.bytes);
  }
}

bool AreEightAscii(const char* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof(word));
  return (word & 0x8080808080808080) == 0;
}

// Returns the length of the character that starts `bytes`, or a negative number if none does.
ptrdiff_t DecodeCharacter(std::string_view bytes, int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
}

// Whether further bytes could complete `start` to a character. utf8proc does not say so, but the
// bytes that may follow are always a range that holds the lowest or the highest continuation byte.
bool StartsCharacter(std::string_view start) {
  int32_t code = 0;
  return DecodeCharacter(std::string(start) + "\x80\x80\x80", code) > 0 ||
         DecodeCharacter(std::string(start) + "\xBF\xBF\xBF", code) > 0;
}

}  // namespace

Utf8Char ReadUtf8(std::string_view bytes) {
  int32_t code = static_cast<uint8_t>(bytes[0]);
  if (const ptrdiff_t length = code < 0x80 ? 1 : DecodeCharacter(bytes, code); length > 0)
    return {static_cast<char32_t>(code), Utf8Char::kValid, static_cast<size_t>(length)};
  size_t length = 0;
  while (length < bytes.size() && StartsCharacter(bytes.substr(0, length + 1))) ++length;
  if (length == bytes.size()) return {kReplacementCharacter, Utf8Char::kIncomplete, length};
  return {kReplacementCharacter, Utf8Char::kIllFormed, std::max<size_t>(length, 1)};
}

void AppendUtf8(char32_t code, std::string& out) {
  uint8_t bytes[4];
  out.append(bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(code), bytes));
}

size_t ValidUtf8Prefix(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    if (at + 8 <= bytes.size() && AreEightAscii(&bytes[at])) {
      at += 8;
      continue;
    }
    const Utf8Char next = ReadUtf8(bytes.substr(at));
    if (next.status != Utf8Char::kValid) break;
    at += next.bytes;
  }
  return at;
}

std::string RepairUtf8(std::string_view bytes) {
  std::string text;
  if (!AppendRepaired(bytes, text).empty()) AppendUtf8(kReplacementCharacter, text);
  return text;
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

std::string Utf8Decoder::Push(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  held_.erase(0, held_.size() - AppendRepaired(held_, text).size());
  return text;
}

std::string Utf8Decoder::Finish() { return RepairUtf8(std::exchange(held_, {})); }

}  // namespace sluice
