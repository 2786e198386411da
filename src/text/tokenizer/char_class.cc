#include "text/tokenizer/char_class.h"

#include <algorithm>
#include <iterator>

namespace sluice::internal {
namespace {

struct Range {
  char32_t first;
  char32_t last;
  CharClass char_class;
};

constexpr CharClass U = kUppercase, L = kLowercase, B = kCaseless, M = kMark, N = kNumeral,
                    S = kSpace, HL = kHanLetter, HN = kHanNumeral, HP = kHanSymbol;

// CMake makes these rows, which are sorted, from unicode_classes.txt.
constexpr Range kRanges[] = {
#include "unicode_classes.inc"
};

constexpr BasicPlane MakeBasicPlane() {
  BasicPlane plane{};
  char32_t code = 0;
  for (const Range& range : kRanges) {
    while (code < range.first && code < BasicPlane::kSize) plane.classes[code++] = kSymbol;
    while (code <= range.last && code < BasicPlane::kSize) plane.classes[code++] = range.char_class;
  }
  plane.classes[U'\r'] = plane.classes[U'\n'] = kLineBreak;
  return plane;
}

}  // namespace

constinit const BasicPlane kBasicPlane = MakeBasicPlane();

CharClass SearchClass(char32_t code) {
  const Range* range = std::partition_point(std::begin(kRanges), std::end(kRanges),
                                            [code](const Range& r) { return r.last < code; });
  return range != std::end(kRanges) && range->first <= code ? range->char_class : kSymbol;
}

}  // namespace sluice::internal
