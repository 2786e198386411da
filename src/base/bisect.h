// Binary search for the largest size that fits a limit, such as the rows of a batch in a budget.
#pragma once

#include <cstddef>

namespace sluice {

// Returns the largest count from 1 to `max` for which `fits(count)` holds, or 0 if there is none.
// If a count fits, every smaller one must fit too.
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
