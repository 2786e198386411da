// The one exception type, for bad input and failed I/O. It is caught at the boundary of a request
// or a command. Broken invariants use SLUICE_CHECK instead.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "base/check.h"

namespace sluice {

// What went wrong, so that a front end can choose its exit code or status.
enum class ErrorKind {
  kUsage,       // A flag or option that makes no sense.
  kInput,       // A prompt, request or user's file that cannot be served.
  kCheckpoint,  // The model's files are missing, damaged or unsupported.
  kIo,          // The operating system failed a read or a write.
  kMemory,      // The work does not fit the budget.
  kDevice,      // The GPU or its driver is missing, or failed.
  kCluster,     // Another rank failed, is silent, or does not match this one.
};

// An Error's message names the file or number at fault, and the remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// Throws an Error of that kind, with a formatted message.
template <typename... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

// Returns the operating system's words for the errno value `code`.
std::string ErrnoText(int code);

}  // namespace sluice
