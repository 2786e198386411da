// Random keys, for the ids of responses and the names of temporary files.
#pragma once

#include <random>
#include <string>

#include <fmt/format.h>

namespace sluice {

// Returns 96 random bits, in hexadecimal.
inline std::string UniqueKey() {
  thread_local std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

}  // namespace sluice
