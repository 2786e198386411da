#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

namespace sluice::cli {

// Written under a temporary name, so that a run which fails leaves an earlier file as it was.
// Failures throw kIo.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void Write(std::string_view bytes);
  void Rewind();
  void Commit();

 private:
  void Check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty for a device or a pipe, and once committed.
  bool nameless_ = false;  // Until it is committed, so that a killed run leaves nothing behind.
  std::FILE* file_ = nullptr;
};

// A float32 matrix in NumPy's format, a row at a time.
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, size_t cols);

  void Append(std::span<const float> row);
  void Commit();

 private:
  void WriteHeader();

  OutputFile file_;
  size_t rows_ = 0;
  size_t cols_;
};

}  // namespace sluice::cli
