#include "text/text_file.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/error.h"
#include "text/utf8.h"

namespace sluice {
namespace {

using namespace std::string_view_literals;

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

constexpr WideEncoding kUtf32Le{"UTF-32LE", "\xFF\xFE\0\0"sv, false};
constexpr WideEncoding kUtf32Be{"UTF-32BE", "\0\0\xFE\xFF"sv, true};
constexpr WideEncoding kUtf16Le{"UTF-16LE", "\xFF\xFE"sv, false};
constexpr WideEncoding kUtf16Be{"UTF-16BE", "\xFE\xFF"sv, true};

std::string DecodeWide(std::string_view bytes, size_t offset, const WideEncoding& encoding,
                       const std::string& source) {
  std::string text;
  for (; offset < bytes.size(); offset += encoding.unit_bytes()) {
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
           source, encoding.name, offset);
    }
    AppendUtf8(code, text);
  }
  return text;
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

std::optional<std::string> DecodeIfWide(std::string_view bytes, const std::string& source) {
  // UTF-32LE's mark begins with UTF-16LE's, so it goes first.
  for (const WideEncoding& encoding : {kUtf32Le, kUtf32Be, kUtf16Le, kUtf16Be}) {
    if (bytes.starts_with(encoding.mark)) {
      return DecodeWide(bytes, encoding.mark.size(), encoding, source);
    }
  }
  if (bytes.find('\0') == std::string_view::npos) return std::nullopt;
  for (const WideEncoding& encoding : {kUtf16Le, kUtf16Be}) {
    if (IsEvidentUtf16(bytes, encoding)) return DecodeWide(bytes, 0, encoding, source);
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> SplitTextFile(std::string_view bytes, const std::string& source) {
  const std::optional<std::string> wide = DecodeIfWide(bytes, source);
  std::string_view text = wide ? *wide : WithoutByteOrderMark(bytes);
  const char end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<std::string> lines;
  while (!text.empty()) {
    std::string& line = lines.emplace_back(text.substr(0, text.find(end)));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.pop_back();
  }
  return lines;
}

std::string DecodeTextFile(std::string_view bytes, const std::string& source) {
  if (std::optional<std::string> wide = DecodeIfWide(bytes, source)) return std::move(*wide);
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
