#include <IOKit/pwr_mgt/IOPMLib.h>

#include "os/stay_awake.h"

namespace sluice {

// `pmset -g assertions` shows the name. macOS releases the assertion if the process dies.
std::optional<uint32_t> StayAwake::Begin() {
  IOPMAssertionID assertion = 0;
  if (IOPMAssertionCreateWithName(kIOPMAssertPreventUserIdleSystemSleep, kIOPMAssertionLevelOn,
                                  CFSTR("Sluice is working"), &assertion) != kIOReturnSuccess)
    return std::nullopt;
  return assertion;
}

void StayAwake::End(uint32_t assertion) { IOPMAssertionRelease(assertion); }

}  // namespace sluice
