// The program's version, such as "0.1.0", from the project() line of the top CMakeLists.txt.
#pragma once

namespace sluice {

inline constexpr const char* kVersion = SLUICE_VERSION;

}  // namespace sluice
