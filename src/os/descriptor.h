// Owns a POSIX file descriptor, and has the loops and messages that all code which writes to one
// shares.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/error.h"

namespace sluice {

class Descriptor {
 public:
  // `fd` is negative if the call that was to open it failed.
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(fd_);
  }

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }

  // Writes all of `bytes` at `offset` or, if that is negative, at the descriptor's own position.
  // Returns false, and sets errno, if that fails.
  bool WriteAll(std::string_view bytes, off_t offset = -1) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t wrote = offset < 0
                                ? write(fd_, &bytes[done], bytes.size() - done)
                                : pwrite(fd_, &bytes[done], bytes.size() - done, offset + done);
      if (wrote < 0 && errno == EINTR) continue;
      if (wrote == 0) errno = ENOSPC;
      if (wrote <= 0) return false;
      done += wrote;
    }
    return true;
  }

 private:
  int fd_;
};

// Throws kIo for the file called `name`, with the system's words for the errno value `code`.
[[noreturn]] inline void FailToWrite(std::string_view name, int code) {
  Fail(ErrorKind::kIo, "cannot write {}: {}.", name, ErrnoText(code));
}

}  // namespace sluice
