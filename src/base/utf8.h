// Validates and repairs UTF-8, whole or as a stream. utf8proc decodes and encodes the characters.
// Faults are replaced as Python replaces them: one U+FFFD for each maximal ill-formed subsequence.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sluice {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

constexpr bool IsHighSurrogate(char32_t unit) { return unit >= 0xD800 && unit < 0xDC00; }
constexpr bool IsLowSurrogate(char32_t unit) { return unit >= 0xDC00 && unit < 0xE000; }
constexpr char32_t JoinSurrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

// A character, or else one maximal ill-formed subsequence.
struct Utf8Char {
  enum Status {
    kValid,
    kIllFormed,
    kIncomplete,  // The bytes ran out; more could still make it valid.
  };
  char32_t code = 0;  // U+FFFD unless valid.
  Status status = kValid;
  size_t bytes = 0;  // 1 to 4.
};

// Reads the first character of `bytes`, which must not be empty.
Utf8Char ReadUtf8(std::string_view bytes);
// Appends `code`, which must be at most U+10FFFF and no surrogate, to `out`.
void AppendUtf8(char32_t code, std::string& out);

// Returns how many bytes come before the first fault.
size_t ValidUtf8Prefix(std::string_view bytes);
inline bool IsValidUtf8(std::string_view bytes) { return ValidUtf8Prefix(bytes) == bytes.size(); }
// Returns `bytes` with U+FFFD in place of each maximal ill-formed subsequence.
std::string RepairUtf8(std::string_view bytes);

std::string_view WithoutByteOrderMark(std::string_view text);

// RepairUtf8 for bytes that arrive in pieces, such as tokens that end inside a character. However
// the bytes are split, the results add up to the same text. One thread at a time may use it.
class Utf8Decoder {
 public:
  // Returns the text that `bytes` complete, and holds back at most three bytes.
  std::string Push(std::string_view bytes);
  // Returns U+FFFD if bytes were held back, and resets the decoder.
  std::string Finish();

 private:
  std::string held_;
};

}  // namespace sluice
