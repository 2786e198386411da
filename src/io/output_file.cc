#include "io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"
#include "io/platform.h"

namespace sluice {

OutputFile::OutputFile(std::filesystem::path path, uint64_t bytes, Existing existing)
    : path_(std::move(path)),
      fd_(open(path_.c_str(),
               O_WRONLY | O_CREAT | O_CLOEXEC | (existing == Existing::kKeep ? O_NOFOLLOW : O_EXCL),
               0666)) {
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
  platform::StartWriting(fd_, {offset, bytes.size()});
}

void OutputFile::Sync() const {
  if (!platform::Sync(fd_)) FailWith(errno);
  platform::DropFromCache(fd_, {});
}

void OutputFile::Punch(ByteRange range) const {
  if (!platform::PunchHole(fd_, {range.offset, RoundUp(range.bytes, kPageBytes)})) FailWith(errno);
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
