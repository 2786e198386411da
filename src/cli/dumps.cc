#include "cli/dumps.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/error.h"

namespace sluice::cli {

namespace fs = std::filesystem;

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  std::error_code absent;
  if (fs::is_regular_file(path_, absent)) path_ = fs::canonical(path_);  // Keeps a link a link.
  if (fs::is_regular_file(path_, absent) || !fs::exists(path_, absent)) {
    temporary_ = fmt::format("{}.{}.partial", path_.string(), getpid());
#ifdef O_TMPFILE
    const fs::path folder = fs::absolute(path_).parent_path();
    const int fd = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    nameless_ = fd >= 0;
    if (nameless_) file_ = fdopen(fd, "wb");
#endif
  }
  if (!nameless_) file_ = std::fopen((temporary_.empty() ? path_ : temporary_).c_str(), "wb");
  Check(file_ != nullptr);
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::Check(bool succeeded) const {
  if (!succeeded) Fail(ErrorKind::kIo, "cannot write {}: {}.", path_.string(), ErrnoText(errno));
}

void OutputFile::Write(std::string_view bytes) {
  Check(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

void OutputFile::Rewind() { Check(std::fseek(file_, 0, SEEK_SET) == 0); }

void OutputFile::Commit() {
  if (nameless_) {
    const std::string self = fmt::format("/proc/self/fd/{}", fileno(file_));
    Check(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  }
  Check(std::fclose(std::exchange(file_, nullptr)) == 0);
  if (!temporary_.empty()) Check(std::rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
}

NpyWriter::NpyWriter(const fs::path& path, size_t cols) : file_(path), cols_(cols) {
  WriteHeader();
}

// Always 128 bytes, so that it can be written again once the rows are counted.
void NpyWriter::WriteHeader() {
  using namespace std::string_view_literals;
  file_.Rewind();
  file_.Write("\x93NUMPY\x01\x00\x76\x00"sv);  // Version 1.0, and 118 bytes to follow.
  file_.Write(fmt::format(
      "{:<117}\n", fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                               rows_, cols_)));
}

void NpyWriter::Append(std::span<const float> row) {
  SLUICE_CHECK(row.size() == cols_);
  file_.Write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  ++rows_;
}

void NpyWriter::Commit() {
  WriteHeader();
  file_.Commit();
}

}  // namespace sluice::cli
