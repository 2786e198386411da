#include <fcntl.h>
#include <unistd.h>

#include "os/platform.h"

namespace sluice::platform {

int OpenUncached(const std::filesystem::path& path, int flags) {
  const int fd = open(path.c_str(), flags);
  if (fd < 0 || (fcntl(fd, F_NOCACHE, 1) == 0 && fcntl(fd, F_RDAHEAD, 0) == 0)) return fd;
  close(fd);
  return -1;
}

timespec WriteTime(const struct stat& status) { return status.st_mtimespec; }
timespec ChangeTime(const struct stat& status) { return status.st_ctimespec; }

timespec BirthTime(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_birthtimespec : timespec();
}

// macOS has no system call for the next three functions.
std::optional<ByteRange> FindReservedRange(int /*fd*/, uint64_t /*size*/) { return std::nullopt; }
void DropFromCache(int /*fd*/, ByteRange /*range*/) {}
void StartWriting(int /*fd*/, ByteRange /*range*/) {}

// fsync leaves the bytes in the drive's cache, but is all that some file systems have.
bool Sync(int fd) { return fcntl(fd, F_FULLFSYNC) == 0 || fsync(fd) == 0; }

bool PunchHole(int fd, ByteRange range) {
  fpunchhole_t hole = {.fp_offset = static_cast<off_t>(range.offset),
                       .fp_length = static_cast<off_t>(range.bytes)};
  return fcntl(fd, F_PUNCHHOLE, &hole) == 0;
}

}  // namespace sluice::platform
