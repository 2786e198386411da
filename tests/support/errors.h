#pragma once

#include <string>

#include <gmock/gmock.h>

#include "base/error.h"

namespace sluice::test {

// Matches a callable that throws an Error of `kind` whose message holds all of `parts`.
template <typename... Parts>
auto FailsWith(ErrorKind kind, const Parts&... parts) {
  using ::testing::AllOf, ::testing::HasSubstr, ::testing::Property;
  return ::testing::Throws<Error>(AllOf(Property(&Error::kind, kind),
                                        Property(&Error::what, HasSubstr(std::string(parts)))...));
}

}  // namespace sluice::test
