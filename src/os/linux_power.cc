#include "os/stay_awake.h"

namespace sluice {

// Linux itself never sleeps when idle. That is a policy of some desktops, left to their settings.
std::optional<uint32_t> StayAwake::Begin() { return std::nullopt; }
void StayAwake::End(uint32_t /*assertion*/) {}

}  // namespace sluice
