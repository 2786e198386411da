#pragma once

#include <cstddef>

namespace sluice {

// MXFP4 weights share one scale in groups of this many columns.
inline constexpr size_t kMxfp4GroupColumns = 32;

}  // namespace sluice
