#include "base/units.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "base/numbers.h"

namespace sluice {
namespace {

// Returns the bytes in one `unit`, which is in lower case, or 0 if there is no such unit.
double UnitBytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == std::string_view::npos) return 0;
  const std::string_view rest = unit.substr(1);
  if (rest.empty() || rest == "b") return std::pow(1000.0, power + 1);
  if (rest == "i" || rest == "ib") return std::pow(1024.0, power + 1);
  return 0;
}

}  // namespace

uint64_t ParseSize(std::string_view text) {
  const std::string number(text.substr(0, text.find_first_not_of("0123456789.")));
  std::string unit = Lowered(std::string(text.substr(number.size())));
  std::erase(unit, ' ');

  const double bytes = ParseDouble(number).value_or(NAN) * UnitBytes(unit);
  if (UnitBytes(unit) == 0 || !(bytes < 1e18)) {
    Fail(ErrorKind::kUsage, "'{}' is not a size. Write it like 500M, 16G or 16GiB.", text);
  }
  return static_cast<uint64_t>(std::llround(bytes));
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1000;
  const char* prefix = "kMGTPE";
  for (; value >= 999.5; ++prefix) value /= 1000;
  return fmt::format("{:.{}f} {}B", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, *prefix);
}

std::string FormatRate(double bytes_per_second) {
  return FormatSize(static_cast<uint64_t>(bytes_per_second)) + "/s";
}

std::string FormatDuration(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f} s", std::max(seconds, 0.0));
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace sluice
