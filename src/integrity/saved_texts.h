#pragma once

#include <chrono>
#include <cstdint>

#include "drives/state.h"

// Removes the files in a state folder that hold users' text: saved prefixes, and the tokens of a
// batch's unfinished answers.
namespace sluice {

inline constexpr std::chrono::days kSavedTextLifetime(30);

// Removes those that have not been used for `unused`, or all, and returns the bytes freed. A file
// that cannot be removed is left.
uint64_t RemoveSavedTexts(const ModelState& state, std::chrono::seconds unused = {});

}  // namespace sluice
