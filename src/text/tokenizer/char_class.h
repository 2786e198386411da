#pragma once

#include <cstdint>

namespace sluice {

// What the splitter needs to know of a character. One bit each, so that a set of classes is a mask.
// The comments start with the names used in unicode_classes.txt.
enum CharClass : uint16_t {
  kUppercase = 1 << 0,   // U: categories Lu and Lt.
  kLowercase = 1 << 1,   // L: Ll.
  kCaseless = 1 << 2,    // B: Lm and Lo.
  kMark = 1 << 3,        // M: Mn, Mc and Me.
  kNumeral = 1 << 4,     // N: Nd, Nl and No.
  kSpace = 1 << 5,       // S: White_Space, but for the next two.
  kLineBreak = 1 << 6,   // CR and LF.
  kHanLetter = 1 << 7,   // HL: the Han script has its own classes, and is in none of the above.
  kHanNumeral = 1 << 8,  // HN
  kHanSymbol = 1 << 9,   // HP
  kSymbol = 1 << 10,     // P: all the rest.
};

namespace internal {

struct BasicPlane {
  static constexpr char32_t kSize = 0x10000;
  CharClass classes[kSize];
};
extern const BasicPlane kBasicPlane;

CharClass SearchClass(char32_t code);

}  // namespace internal

inline CharClass ClassOf(char32_t code) {
  return code < internal::BasicPlane::kSize ? internal::kBasicPlane.classes[code]
                                            : internal::SearchClass(code);
}

}  // namespace sluice
