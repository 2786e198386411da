#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace sluice {

struct WideEncoding;

// The contents of a user's text file as UTF-8 without a byte-order mark. Line ends stay as they
// are.
//
// Reads UTF-8; UTF-16 and UTF-32 with a mark; and UTF-16 without one where its NUL bytes make it
// evident. Anything else, or a NUL character, throws kInput, naming `source` and the offset.
std::string DecodeTextFile(std::string_view bytes, const std::string& source);

// Decodes such a file piece by piece, so that it need not fit into memory. UTF-8 is passed on
// unchecked, so that a fault can cost only its line.
class TextFileDecoder {
 public:
  explicit TextFileDecoder(std::string source) : source_(std::move(source)) {}

  // Whether a file that begins with `bytes` may be UTF-16 or UTF-32.
  static bool MayBeWide(std::string_view bytes);

  // Appends the text of the next `bytes` to `text`. The first piece decides the encoding, so it
  // should be long if it may be wide. `last` says that the file ends with this piece.
  void Push(std::string_view bytes, bool last, std::string& text);

 private:
  std::string source_;
  bool started_ = false;
  const WideEncoding* wide_ = nullptr;  // Null for UTF-8.
  std::string held_;                    // The beginning of a character that the last piece cut.
  uint64_t offset_ = 0;                 // Where in the file `held_` begins.
};

}  // namespace sluice
