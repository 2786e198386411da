#include "os/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <chrono>
#include <thread>

#include "base/stopwatch.h"
#include "os/posix_writing.h"

namespace sluice {

std::unique_ptr<FileLock> FileLock::TryToTake(const std::filesystem::path& path, Access access) {
  posix::MakeFolders(path.parent_path());
  int fd = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  const int cause = errno;
  if (fd < 0 && access == Access::kAny) fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) FailToWrite(path.native(), cause);
  auto lock = std::make_unique<FileLock>(fd);
  // Where the file system has no locks, going on without one is better than refusing.
  if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return nullptr;
  return lock;
}

std::unique_ptr<FileLock> FileLock::Take(const std::filesystem::path& path, double seconds) {
  for (const Stopwatch watch; watch.seconds() < seconds;) {
    if (std::unique_ptr<FileLock> lock = TryToTake(path)) return lock;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  Fail(ErrorKind::kIo, "another process holds {}.", path.string());
}

}  // namespace sluice
