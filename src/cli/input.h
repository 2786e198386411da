#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "image/image_file.h"

// Users' files, as UTF-8 whatever their encoding. Failures throw kInput or kIo.
namespace sluice::cli {

// "-" is standard input.
std::string ReadUserFile(const std::string& path);
// Only its header is decoded.
ImagePtr ReadImage(const std::string& path);
// As SplitTextFile gives them.
std::vector<std::string> ReadUserLines(const std::string& path);

// Standard input a line at a time, each as soon as it is there.
class InputLines {
 public:
  // Without its line end.
  std::optional<std::string> Next();
  // Of the last line, from 1.
  size_t number() const { return number_; }

 private:
  size_t number_ = 0;
  std::optional<std::istringstream> decoded_;  // All of it, if it is not UTF-8.
};

}  // namespace sluice::cli
