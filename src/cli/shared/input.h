#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "image/image_file.h"
#include "os/descriptor.h"
#include "os/text_file.h"

// Reads users' files, whole or a piece at a time, as UTF-8 whatever their encoding. The path "-" is
// standard input. Failures throw kInput or kIo.
namespace sluice::cli {

// A full context is a few megabytes of text, and K3's routes for 32,000 tokens are 190 MB.
inline constexpr uint64_t kMaxInputBytes = 256'000'000;

// Throws if the input called `name` is too large, given that it has at least `bytes`. A reader
// calls it with a file's length before it reads anything, and for a pipe as the input grows.
using SizeCheck = std::function<void(const std::string& name, uint64_t bytes)>;

// An open file or pipe. Opening it protects it from the command's outputs (see overwrite.h).
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  const std::string& name() const { return name_; }
  // Appends the next block, or as much of it as has arrived. False at the end of the input.
  bool ReadSome(std::string& bytes);
  std::string ReadAll(const SizeCheck& check);

 private:
  std::string name_;
  Descriptor fd_;
};

// A text file, a block at a time. UTF-8 is not checked.
class TextReader {
 public:
  // If `live`, the writer may wait for an answer to each line, so no more than a line is awaited.
  explicit TextReader(const std::string& path, bool live = false)
      : file_(path), decoder_(file_.name()), fills_block_(!live) {}

  const std::string& name() const { return file_.name(); }
  // Appends some more text. False once all of it has been given.
  bool ReadSome(std::string& text);

 private:
  InputFile file_;
  TextFileDecoder decoder_;
  bool fills_block_;  // Whether the next read waits for a whole block.
  bool ended_ = false;
};

// The lines of a text file, without their ends. UTF-8 is not checked, so that a fault can cost only
// its line.
class LineReader {
 public:
  explicit LineReader(const std::string& path, bool live = false)
      : text_(path, live), ends_(live ? "\n" : "") {}

  // Of a line that is longer than `max_bytes` it gives only the first `max_bytes` + 1.
  std::optional<std::string> Next(size_t max_bytes, const SizeCheck& check = {});
  // The number of the last line, from 1.
  size_t number() const { return number_; }
  // "FILE, line N", for the last line.
  std::string place() const;

 private:
  bool Refill();

  TextReader text_;
  std::string ends_;  // The characters that end a line. Empty until the first of them is seen.
  std::string block_;
  size_t used_ = 0;  // How many bytes of `block_` have been given.
  size_t number_ = 0;
};

// Standard input a line at a time, each as soon as it is there.
class InputLines {
 public:
  // Without its line end. Throws kInput if it is not valid text.
  std::optional<std::string> Next(const SizeCheck& check);
  std::string place() const { return lines_.place(); }

 private:
  LineReader lines_{"-", /*live=*/true};
};

std::string ReadUserFile(const std::string& path, const SizeCheck& check);
// For a file of settings, which is read before the budget is known and may have up to 1 MB.
std::string ReadUserFile(const std::string& path);
// Only its header is decoded.
ImagePtr ReadImage(const std::string& path, const SizeCheck& check);
// As LineReader gives them.
std::vector<std::string> ReadUserLines(const std::string& path);

// Throws kInput if `bytes` are more than any input that is held whole may have.
void CheckInputLimit(const std::string& name, uint64_t bytes, uint64_t limit = kMaxInputBytes);

}  // namespace sluice::cli
