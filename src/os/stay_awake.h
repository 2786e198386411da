// Keeps a Mac from idle sleep for as long as a StayAwake lives, since macOS does not count
// computing or downloading as activity. The display may still sleep, and closing the lid still puts
// the Mac to sleep. On Linux it does nothing. Any number may live at once.
#pragma once

#include <cstdint>
#include <optional>

namespace sluice {

class StayAwake {
 public:
  StayAwake() : assertion_(Begin()) {}
  ~StayAwake() {
    if (assertion_) End(*assertion_);
  }
  StayAwake(const StayAwake&) = delete;
  StayAwake& operator=(const StayAwake&) = delete;

 private:
  // Returns nothing if the system made no assertion, which is no reason to stop the work.
  static std::optional<uint32_t> Begin();
  static void End(uint32_t assertion);

  const std::optional<uint32_t> assertion_;
};

}  // namespace sluice
