// The values of `format` that constrain a string, each as a pattern written from its RFC.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

struct StringFormat {
  // The strings that the model may write. It is empty for a standard format that no pattern can
  // describe.
  std::string narrow;
  // Every string that some validator accepts matches this, which is how oneOf tells formats apart.
  std::string wide;
  uint32_t max_length = UINT32_MAX;
};

// Returns null if `name` is unknown, which makes it an annotation.
const StringFormat* FindStringFormat(std::string_view name);

}  // namespace sluice
