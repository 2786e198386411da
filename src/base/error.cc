#include "base/error.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace sluice {

std::string ErrnoText(int code) { return std::generic_category().message(code); }

void AbortOnBrokenInvariant(const char* condition, const char* file, int line) {
  fmt::print(stderr, "sluice: internal error at {}:{}: expected {}. Please report this.\n", file,
             line, condition);
  std::abort();
}

}  // namespace sluice
