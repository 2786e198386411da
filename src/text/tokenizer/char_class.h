// The Unicode classes that splitter.cc tells apart. They come from unicode_classes.txt, not from a
// library, so that token ids do not depend on the system's version of Unicode.
#pragma once

#include <cstdint>

namespace sluice {

// Each class is one bit, so that a set of classes is a mask. The comments start with the names used
// in unicode_classes.txt.
enum CharClass : uint16_t {
  kUppercase = 1 << 0,   // U: categories Lu and Lt.
  kLowercase = 1 << 1,   // L: Ll.
  kCaseless = 1 << 2,    // B: Lm and Lo.
  kMark = 1 << 3,        // M: Mn, Mc and Me.
  kNumeral = 1 << 4,     // N: Nd, Nl and No.
  kSpace = 1 << 5,       // S: White_Space, but for the next two.
  kLineBreak = 1 << 6,   // CR and LF.
  kHanLetter = 1 << 7,   // HL: the Han script has its own classes, and is in none of the above.
  kHanNumeral = 1 << 8,  // HN: numerals of the Han script.
  kHanSymbol = 1 << 9,   // HP: all other characters of the Han script.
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
