#include "os/text_file.h"

#include <cstdint>

#include "base/error.h"
#include "base/utf8.h"

namespace sluice {

struct WideEncoding {
  std::string_view name;
  std::string_view mark;  // One unit long.
  bool big_endian;

  size_t unit_bytes() const { return mark.size(); }

  // The code unit at `offset`, or NUL, which no text holds, if the bytes end before it does.
  char32_t UnitAt(std::string_view bytes, size_t offset) const {
    if (offset + unit_bytes() > bytes.size()) return 0;
    char32_t unit = 0;
    for (size_t i = 0; i < unit_bytes(); ++i) {
      const size_t place = big_endian ? i : unit_bytes() - 1 - i;
      unit = unit << 8 | static_cast<uint8_t>(bytes[offset + place]);
    }
    return unit;
  }
};

namespace {

using namespace std::string_view_literals;

constexpr WideEncoding kUtf32Le{"UTF-32LE", "\xFF\xFE\0\0"sv, false};
constexpr WideEncoding kUtf32Be{"UTF-32BE", "\0\0\xFE\xFF"sv, true};
constexpr WideEncoding kUtf16Le{"UTF-16LE", "\xFF\xFE"sv, false};
constexpr WideEncoding kUtf16Be{"UTF-16BE", "\xFE\xFF"sv, true};

// Appends the characters of `bytes`, which lie at `start` in their file, and returns how many bytes
// they took. Unless the file ends with them, the last few bytes are left for the next call.
size_t DecodeWide(std::string_view bytes, uint64_t start, bool last, const WideEncoding& encoding,
                  const std::string& source, std::string& text) {
  constexpr size_t kLongestCharacter = 4;
  size_t offset = 0;
  for (; offset + (last ? 1 : kLongestCharacter) <= bytes.size(); offset += encoding.unit_bytes()) {
    char32_t code = encoding.UnitAt(bytes, offset);
    if (encoding.unit_bytes() == 2 && IsHighSurrogate(code)) {
      const char32_t low = encoding.UnitAt(bytes, offset + 2);
      if (IsLowSurrogate(low)) {
        code = JoinSurrogates(code, low);
        offset += 2;
      }
    }
    if (code == 0 || code > 0x10FFFF || IsHighSurrogate(code) || IsLowSurrogate(code)) {
      Fail(ErrorKind::kInput,
           "{} starts as {} text, but has no valid character at offset {}. Save it again as UTF-8.",
           source, encoding.name, start + offset);
    }
    AppendUtf8(code, text);
  }
  return offset;
}

// Whether `bytes`, which have no mark, can hardly be anything but text in this form of UTF-16.
bool IsEvidentUtf16(std::string_view bytes, const WideEncoding& encoding) {
  const size_t units = bytes.size() / 2;
  size_t high_nuls = 0;
  size_t low_nuls = 0;
  size_t alphabetic = 0;  // Latin, Greek, Cyrillic, Arabic...: the high byte is a control in UTF-8.
  for (size_t offset = 0; offset < bytes.size(); offset += 2) {
    const char32_t unit = encoding.UnitAt(bytes, offset);
    if (unit < '\t') return false;
    if (unit < 0x100) ++high_nuls;
    if (unit % 0x100 == 0) ++low_nuls;
    if (unit < 0x2000) ++alphabetic;
  }
  if (high_nuls <= 2 * low_nuls) return false;
  // East Asian text has NULs only in its few spaces, digits and line ends.
  return 2 * alphabetic >= units || (64 * high_nuls >= units && !IsValidUtf8(bytes));
}

// Null for UTF-8. `bytes` are the whole file if `whole`, and otherwise its beginning.
const WideEncoding* WideEncodingOf(std::string_view bytes, bool whole) {
  // UTF-32LE's mark begins with UTF-16LE's, so it goes first.
  for (const WideEncoding* encoding : {&kUtf32Le, &kUtf32Be, &kUtf16Le, &kUtf16Be}) {
    if (bytes.starts_with(encoding->mark)) return encoding;
  }
  if (bytes.find('\0') == std::string_view::npos) return nullptr;
  if (!whole) bytes.remove_suffix(bytes.size() % 2);
  for (const WideEncoding* encoding : {&kUtf16Le, &kUtf16Be}) {
    if (IsEvidentUtf16(bytes, *encoding)) return encoding;
  }
  return nullptr;
}

}  // namespace

bool TextFileDecoder::MayBeWide(std::string_view bytes) {
  return bytes.starts_with(kUtf16Le.mark) || bytes.starts_with(kUtf16Be.mark) ||
         bytes.find('\0') != std::string_view::npos;
}

void TextFileDecoder::Push(std::string_view bytes, bool last, std::string& text) {
  if (!std::exchange(started_, true)) {
    wide_ = WideEncodingOf(bytes, last);
    if (wide_ == nullptr) {
      bytes = WithoutByteOrderMark(bytes);
    } else if (bytes.starts_with(wide_->mark)) {
      offset_ = wide_->mark.size();
      bytes.remove_prefix(offset_);
    }
  }
  if (wide_ == nullptr) {
    text += bytes;
    return;
  }
  if (!held_.empty()) bytes = held_ += bytes;
  const size_t used = DecodeWide(bytes, offset_, last, *wide_, source_, text);
  held_ = std::string(bytes.substr(used));
  offset_ += used;
}

std::string DecodeTextFile(std::string_view bytes, const std::string& source) {
  if (WideEncodingOf(bytes, /*whole=*/true) != nullptr) {
    std::string text;
    TextFileDecoder(source).Push(bytes, /*last=*/true, text);
    return text;
  }
  if (const size_t nul = bytes.find('\0'); nul != std::string_view::npos) {
    Fail(ErrorKind::kInput,
         "{} does not look like text: it has a NUL byte at offset {}. Give a text file, saved as "
         "UTF-8.",
         source, nul);
  }
  if (const size_t valid = ValidUtf8Prefix(bytes); valid < bytes.size()) {
    Fail(ErrorKind::kInput,
         "{} is not valid UTF-8: byte 0x{:02X} at offset {}. Convert it to UTF-8, for example with "
         "`iconv -f WINDOWS-1252 -t UTF-8`.",
         source, static_cast<uint8_t>(bytes[valid]), valid);
  }
  return std::string(WithoutByteOrderMark(bytes));
}

}  // namespace sluice
