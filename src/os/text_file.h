// Turns the bytes of a user's text file into UTF-8. A byte-order mark at the very start selects
// UTF-8, UTF-16 or UTF-32, and is dropped. A file without a mark is UTF-8: no encoding is guessed.
// Line ends, and any later mark, stay as they are.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace sluice {

// Decodes the whole file `bytes`. An invalid character or a NUL throws kInput, naming `source`.
std::string DecodeTextFile(std::string_view bytes, const std::string& source);

// Decodes a file piece by piece, so that it need not fit into memory. It throws as DecodeTextFile
// does, except that invalid UTF-8 is passed on, so that the caller can refuse only the line that
// holds it. One thread at a time may use it.
class TextFileDecoder {
 public:
  explicit TextFileDecoder(std::string source) : source_(std::move(source)) {}

  // Appends the text of the next `bytes`, which may be cut anywhere, to `text`. `last` says that
  // the file ends with this piece.
  void Push(std::string_view bytes, bool last, std::string& text);

 private:
  // Sets the encoding and consumes its mark, unless `bytes` may be a mark that was cut.
  void ReadMark(std::string_view& bytes, bool last);
  // Consumes the whole characters of UTF-16 or UTF-32 `bytes`, and appends them to `text`.
  void Convert(std::string_view& bytes, bool last, std::string& text);
  void Consume(std::string_view& bytes, size_t count) {
    bytes.remove_prefix(count);
    offset_ += count;
  }

  std::string source_;
  const char* encoding_ = nullptr;   // The name that iconv takes. Null until the mark is read.
  std::shared_ptr<void> converter_;  // The iconv_t. Null for UTF-8.
  std::string held_;                 // The start of a mark or character that the last piece cut.
  uint64_t offset_ = 0;              // How many bytes of the file have been decoded.
};

}  // namespace sluice
