#include "io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/error.h"

namespace sluice {

OutputFile::OutputFile(std::filesystem::path path, uint64_t bytes)
    : path_(std::move(path)),
      fd_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (fd_ < 0) FailWith(errno);
  if (ftruncate(fd_, static_cast<off_t>(bytes)) != 0) {
    const int code = errno;
    close(fd_);
    FailWith(code);
  }
}

OutputFile::~OutputFile() { close(fd_); }

void OutputFile::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t wrote =
        pwrite(fd_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (wrote < 0 && errno == EINTR) continue;
    if (wrote <= 0) FailWith(wrote < 0 ? errno : ENOSPC);
    done += static_cast<size_t>(wrote);
  }
#if defined(__linux__)
  // Starts the drive now, so that it works while we generate and Sync has little to wait for.
  sync_file_range(fd_, static_cast<off_t>(offset), static_cast<off_t>(bytes.size()),
                  SYNC_FILE_RANGE_WRITE);
#endif
}

void OutputFile::Sync() const {
  if (fsync(fd_) != 0) FailWith(errno);
  posix_fadvise(fd_, 0, 0, POSIX_FADV_DONTNEED);
}

void OutputFile::FailWith(int code) const {
  Fail(ErrorKind::kIo, "cannot write {}: {}. Make room, or choose another folder.", path_.string(),
       ErrnoText(code));
}

void WriteNewFile(const std::filesystem::path& path, std::string_view contents) {
  const OutputFile file(path, contents.size());
  file.Write(0, contents);
  file.Sync();
}

uint64_t AllocatedBytes(const std::filesystem::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? static_cast<uint64_t>(status.st_blocks) * 512 : 0;
}

}  // namespace sluice
