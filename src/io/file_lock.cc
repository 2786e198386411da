#include "io/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "io/posix_writing.h"

namespace sluice {

std::unique_ptr<FileLock> FileLock::TryToTake(const std::filesystem::path& path) {
  posix::MakeFolders(path.parent_path());
  const int fd = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (fd < 0) Fail(ErrorKind::kIo, "cannot write {}: {}.", path.string(), ErrnoText(errno));
  auto lock = std::make_unique<FileLock>(fd);
  // Where the file system has no locks, going on without one is better than refusing.
  if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return nullptr;
  return lock;
}

FileLock::~FileLock() { close(fd_); }

}  // namespace sluice
