// Reads and prints sizes, rates and durations in the forms that flags and messages use.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

// "8G" and "8GB" are 8e9 bytes, "8GiB" is 8 * 2^30, and a bare number is bytes. Throws kUsage.
uint64_t ParseSize(std::string_view text);

// Prints three digits, in decimal units: "17.5 MB".
std::string FormatSize(uint64_t bytes);

// Prints a rate like "7.10 GB/s".
std::string FormatRate(double bytes_per_second);

// Prints a duration like "0.4 s", "42 s", "3 min 05 s" or "2 h 10 min".
std::string FormatDuration(double seconds);

}  // namespace sluice
