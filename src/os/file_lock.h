#pragma once

#include <filesystem>
#include <memory>

#include "os/descriptor.h"

namespace sluice {

// Keeps other processes from the same work, until it is destroyed or this one ends in any way.
class FileLock {
 public:
  enum class Access { kWriting, kAny };  // The second also locks a file that cannot be written.

  // Null if another holds it. Makes the file and its folders. Throws kIo.
  static std::unique_ptr<FileLock> TryToTake(const std::filesystem::path& path,
                                             Access access = Access::kWriting);

  // Waits for the lock, and throws kIo if another process still holds it after `seconds`.
  static std::unique_ptr<FileLock> Take(const std::filesystem::path& path, double seconds);

  explicit FileLock(int fd) : fd_(fd) {}

 private:
  Descriptor fd_;
};

}  // namespace sluice
