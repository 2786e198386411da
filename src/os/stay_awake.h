#pragma once

#include <cstdint>
#include <optional>

namespace sluice {

// Keeps a Mac from sleeping for want of a user's activity, for as long as it lives. macOS does not
// count computing or downloading as activity. The display may still sleep, and closing the lid
// still puts the Mac to sleep. On Linux it does nothing. Any number may live at once.
class StayAwake {
 public:
  StayAwake() : assertion_(Begin()) {}
  ~StayAwake() {
    if (assertion_) End(*assertion_);
  }
  StayAwake(const StayAwake&) = delete;
  StayAwake& operator=(const StayAwake&) = delete;

 private:
  // Absent if the system made no assertion, which is no reason to stop the work.
  static std::optional<uint32_t> Begin();
  static void End(uint32_t assertion);

  const std::optional<uint32_t> assertion_;
};

}  // namespace sluice
