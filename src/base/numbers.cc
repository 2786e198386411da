#include "base/numbers.h"

#include <clocale>
#include <cstdlib>
#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace sluice {

// Apple's library has no from_chars for doubles. Plain strtod follows the locale, which a program
// that links Sluice may have set.
std::optional<double> ParseDouble(const std::string& text) {
  static const auto kCLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  const double value = strtod_l(text.c_str(), &end, kCLocale);
  if (text.empty() || end != text.c_str() + text.size()) return std::nullopt;
  return value;
}

}  // namespace sluice
