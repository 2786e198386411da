// An advisory lock on a file, which keeps other processes from the same work until it is destroyed
// or this process ends in any way.
#pragma once

#include <filesystem>
#include <memory>

#include "os/descriptor.h"

namespace sluice {

class FileLock {
 public:
  enum class Access { kWriting, kAny };  // kAny also locks a file that cannot be written.

  // Makes the file and its folders, and locks it. Returns null if another process holds the lock.
  // Throws kIo.
  static std::unique_ptr<FileLock> TryToTake(const std::filesystem::path& path,
                                             Access access = Access::kWriting);

  // Waits for the lock, and throws kIo if another process still holds it after `seconds`.
  static std::unique_ptr<FileLock> Take(const std::filesystem::path& path, double seconds);

  // Takes ownership of `fd`, and so of any lock on it.
  explicit FileLock(int fd) : fd_(fd) {}

 private:
  Descriptor fd_;
};

}  // namespace sluice
