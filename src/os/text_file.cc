#include "os/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/utf8.h"

namespace sluice {
namespace {

using namespace std::string_view_literals;

struct TextEncoding {
  const char* name;
  std::string_view mark;
};

// The first row that matches wins. The mark of UTF-32LE begins with that of UTF-16LE.
constexpr TextEncoding kTextEncodings[] = {
    {"UTF-32LE", "\xFF\xFE\0\0"sv}, {"UTF-32BE", "\0\0\xFE\xFF"sv}, {"UTF-16LE", "\xFF\xFE"},
    {"UTF-16BE", "\xFE\xFF"},       {"UTF-8", "\xEF\xBB\xBF"},      {"UTF-8", ""}};

}  // namespace

void TextFileDecoder::ReadMark(std::string_view& bytes, bool last) {
  const auto [name, mark] = *std::ranges::find_if(kTextEncodings, [&](const TextEncoding& each) {
    return bytes.starts_with(each.mark) || (!last && each.mark.starts_with(bytes));
  });
  if (!bytes.starts_with(mark)) return;
  encoding_ = name;
  Consume(bytes, mark.size());
  if (name == "UTF-8"sv) return;
  iconv_t converter = iconv_open("UTF-8", name);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    Fail(ErrorKind::kIo, "{} is {}, which this system's iconv cannot read.", source_, name);
  converter_.reset(converter, iconv_close);
}

void TextFileDecoder::Convert(std::string_view& bytes, bool last, std::string& text) {
  for (int error = E2BIG; error == E2BIG && !bytes.empty();) {
    char block[4096];
    char *in = const_cast<char*>(bytes.data()), *out = block;
    size_t in_left = bytes.size(), out_left = sizeof(block);
    const auto converter = static_cast<iconv_t>(converter_.get());
    error = iconv(converter, &in, &in_left, &out, &out_left) == SIZE_MAX ? errno : 0;
    Consume(bytes, bytes.size() - in_left);
    // EINVAL means that the bytes end within a character.
    if (error == EILSEQ || (error == EINVAL && last)) {
      Fail(ErrorKind::kInput,
           "{} starts as {} text, but has no valid character at offset {}. Save it again as UTF-8.",
           source_, encoding_, offset_);
    }
    if (std::find(block, out, '\0') != out)
      Fail(ErrorKind::kInput, "{} has a NUL character. Save it again as UTF-8 text.", source_);
    text.append(block, out);
  }
}

void TextFileDecoder::Push(std::string_view bytes, bool last, std::string& text) {
  if (!held_.empty()) bytes = held_ += bytes;
  if (encoding_ == nullptr) ReadMark(bytes, last);
  if (converter_) {
    Convert(bytes, last, text);
  } else if (encoding_ != nullptr) {
    // NUL is valid UTF-8, so without this check UTF-16 that has no mark would be misread.
    if (const size_t nul = bytes.find('\0'); nul != bytes.npos) {
      Fail(ErrorKind::kInput,
           "{} is not UTF-8 text: it has a NUL byte at offset {}. If it is UTF-16 without a "
           "byte-order mark, convert it, for example with `iconv -f UTF-16LE -t UTF-8`.",
           source_, offset_ + nul);
    }
    text += bytes;
    Consume(bytes, bytes.size());
  }
  held_ = std::string(bytes);
}

std::string DecodeTextFile(std::string_view bytes, const std::string& source) {
  std::string text;
  TextFileDecoder(source).Push(bytes, /*last=*/true, text);
  if (const size_t valid = ValidUtf8Prefix(text); valid < text.size()) {
    const size_t mark_bytes = bytes.size() - text.size();
    Fail(ErrorKind::kInput,
         "{} is not valid UTF-8: byte 0x{:02X} at offset {}. Convert it to UTF-8, for example with "
         "`iconv -f WINDOWS-1252 -t UTF-8`.",
         source, static_cast<uint8_t>(text[valid]), mark_bytes + valid);
  }
  return text;
}

}  // namespace sluice
