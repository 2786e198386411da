#pragma once

#include <cstddef>

namespace sluice {

// The largest count from 1 to `most` that fits, or 0. All below one that fits must fit too.
template <class Fits>
size_t LargestThatFits(size_t max, const Fits& fits) {
  size_t fitting = 0;
  for (size_t too_many = max + 1; fitting + 1 < too_many;) {
    const size_t middle = (fitting + too_many) / 2;
    (fits(middle) ? fitting : too_many) = middle;
  }
  return fitting;
}

}  // namespace sluice
