#include "cli/input.h"

#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/units.h"
#include "text/text_file.h"
#include "text/utf8.h"

namespace sluice::cli {
namespace {

// A full context is a few megabytes of text, and K3's routes for 32,000 tokens are 190.
constexpr size_t kLargestInputBytes = 256'000'000;
const char* const kStandardInput = "standard input";

// Up to the end of the file, or with the byte `last`.
std::string ReadUntil(std::FILE* file, int last, const std::string& name) {
  std::string bytes;
  for (int byte = 0; byte != last && (byte = getc_unlocked(file)) != EOF;) {
    if (bytes.size() == kLargestInputBytes) {
      Fail(ErrorKind::kInput, "{} has more than {}{}, which is the limit. Is it the right file?",
           name, FormatSize(kLargestInputBytes), last == EOF ? "" : " in one line");
    }
    bytes.push_back(static_cast<char>(byte));
  }
  if (std::ferror(file) != 0) Fail(ErrorKind::kIo, "cannot read {}: {}.", name, ErrnoText(errno));
  return bytes;
}

bool IsWide(std::string_view first_line) {
  return first_line.starts_with("\xFF\xFE") || first_line.starts_with("\xFE\xFF") ||
         first_line.find('\0') != std::string_view::npos;
}

std::string NameOf(const std::string& path) { return path == "-" ? kStandardInput : path; }

std::string ReadBytes(const std::string& path) {
  if (path == "-") return ReadUntil(stdin, EOF, kStandardInput);
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file) Fail(ErrorKind::kIo, "cannot read {}: {}.", path, ErrnoText(errno));
  return ReadUntil(file.get(), EOF, path);
}

}  // namespace

ImagePtr ReadImage(const std::string& path) {
  return std::make_shared<ImageFile>(NameOf(path), ReadBytes(path));
}

std::string ReadUserFile(const std::string& path) {
  return DecodeTextFile(ReadBytes(path), NameOf(path));
}

std::vector<std::string> ReadUserLines(const std::string& path) {
  return SplitTextFile(ReadBytes(path), NameOf(path));
}

std::optional<std::string> InputLines::Next() {
  std::string line;
  if (!decoded_) {
    line = ReadUntil(stdin, '\n', kStandardInput);
    if (line.empty()) return std::nullopt;
    if (number_ == 0 && IsWide(line)) {
      decoded_.emplace(
          DecodeTextFile(line + ReadUntil(stdin, EOF, kStandardInput), kStandardInput));
    } else if (number_ == 0) {
      line.erase(0, line.size() - WithoutByteOrderMark(line).size());
    }
  }
  if (decoded_ && !std::getline(*decoded_, line)) return std::nullopt;
  ++number_;
  if (!IsValidUtf8(line)) {
    Fail(ErrorKind::kInput, "{}, line {} is not valid UTF-8. Convert it, for example with iconv.",
         kStandardInput, number_);
  }
  if (line.ends_with('\n')) line.pop_back();
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace sluice::cli
