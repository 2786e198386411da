#include "base/utf8.h"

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

}  // namespace

Utf8Char ReadUtf8(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {lead, Utf8Char::kValid, 1};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacementCharacter, Utf8Char::kIllFormed, 1};

  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size()) return {kReplacementCharacter, Utf8Char::kIncomplete, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {kReplacementCharacter, Utf8Char::kIllFormed, i};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, Utf8Char::kValid, length};
}

void AppendUtf8(char32_t code, std::string& out) {
  constexpr uint8_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(kLeads[more] | code >> (6 * more));
  while (more-- > 0) out += static_cast<char>(0x80 | (code >> (6 * more) & 0x3F));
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
