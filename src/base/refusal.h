// An input error that also has a wording without any of the input's text, for a server's log.
#pragma once

#include <string>
#include <utility>

#include "base/error.h"

namespace sluice {

class Refusal : public Error {
 public:
  // `message` may quote the input. `reason` may name only its fields and sizes.
  Refusal(const std::string& message, std::string reason)
      : Error(ErrorKind::kInput, message), reason_(std::move(reason)) {}
  // For a message that quotes nothing.
  explicit Refusal(const std::string& message) : Refusal(message, message) {}

  const std::string& reason() const { return reason_; }

 private:
  std::string reason_;
};

// Throws a Refusal whose message is fit for a log, so no argument may be a user's text.
template <typename... Args>
[[noreturn]] void RefuseInput(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace sluice
