#include "text/tokenizer/splitter.h"

#include <cstdint>

#include "text/tokenizer/char_class.h"

namespace sluice {
namespace {

using ClassSet = unsigned;

constexpr ClassSet kHan = kHanLetter | kHanNumeral | kHanSymbol;
constexpr ClassSet kEitherCase = kCaseless | kMark;
constexpr ClassSet kUpper = kUppercase | kEitherCase;
constexpr ClassSet kLower = kLowercase | kEitherCase;
constexpr ClassSet kNumber = kNumeral | kHanNumeral;
constexpr ClassSet kPunctuation = kSymbol | kMark | kHanSymbol;
constexpr ClassSet kWhitespace = kSpace | kLineBreak;
constexpr ClassSet kWordLead = kPunctuation | kSpace;

// A position in valid UTF-8, and the character there. At the end it is in no class. It decodes
// inline and without checks, since this is the tokenizer's innermost loop.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : next_(text.data()), end_(text.data() + text.size()) {
    Advance();
  }

  const char* position() const { return position_; }
  bool at_end() const { return position_ == end_; }
  char32_t code() const { return code_; }
  bool In(ClassSet set) const { return (class_ & set) != 0; }

  [[gnu::always_inline]] void Advance() {
    position_ = next_;
    if (at_end()) {
      code_ = class_ = 0;
      return;
    }
    code_ = static_cast<uint8_t>(*next_++);
    if (code_ >= 0x80) {
      const int more = code_ < 0xE0 ? 1 : code_ < 0xF0 ? 2 : 3;
      code_ &= 0x3F >> more;
      for (int i = 0; i < more; ++i) code_ = code_ << 6 | (*next_++ & 0x3F);
    }
    class_ = ClassOf(code_);
  }

  [[gnu::always_inline]] void SkipRun(ClassSet set) {
    while (In(set)) Advance();
  }

 private:
  const char* position_ = nullptr;
  const char* next_;
  const char* end_;
  char32_t code_ = 0;
  ClassSet class_ = 0;
};

// Returns the length of 's, 't, 're, 've, 'm, 'll or 'd, in any case, at the start of `text`, or 0.
size_t ContractionLength(std::string_view text) {
  if (text.size() < 2 || text[0] != '\'') return 0;
  const int first = text[1] | 0x20;
  if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
  if (text.size() < 3) return 0;
  const int second = text[2] | 0x20;
  if ((first == 'r' || first == 'v') && second == 'e') return 3;
  if (first == 'l' && second == 'l') return 3;
  return text.starts_with("'\u017F") ? 3 : 0;  // The long s folds to s.
}

// Where the two forms of a word would end. An end is null if its form does not match.
struct WordEnds {
  const char* lower = nullptr;  // upper* lower+
  const char* upper = nullptr;  // upper+
};

[[gnu::always_inline]] inline WordEnds MatchWord(Cursor at) {
  WordEnds ends;
  while (at.In(kUpper)) {
    const bool also_lower = at.In(kEitherCase);
    at.Advance();
    ends.upper = at.position();
    if (also_lower) ends.lower = at.position();  // As far as a regex would backtrack.
  }
  if (at.In(kLowercase)) {
    at.SkipRun(kLower);
    ends.lower = at.position();
  }
  return ends;
}

// Returns the end of a word with one optional leading character, or null.
[[gnu::always_inline]] inline const char* WordEnd(Cursor at) {
  const bool leads_with_mark = at.In(kMark);
  if (at.In(kWordLead)) at.Advance();
  const WordEnds ends = MatchWord(at);
  if (ends.lower != nullptr) return ends.lower;
  // A mark is also a lower word by itself, and that form is tried before the upper one.
  return leads_with_mark ? at.position() : ends.upper;
}

const char* WhitespaceEnd(Cursor at) {
  const char* const first = at.position();
  const char* last = first;
  const char* after_line_break = nullptr;
  while (at.In(kWhitespace)) {
    last = at.position();
    if (at.In(kLineBreak)) after_line_break = last + 1;
    at.Advance();
  }
  if (after_line_break != nullptr) return after_line_break;
  // The last blank is left to lead the next piece.
  return at.at_end() || last == first ? at.position() : last;
}

// The published regular expression, written as code. The first alternative that matches wins:
//
//   han+
//   lead? upper* lower+ contraction?
//   lead? upper+ lower* contraction?
//   number{1,3}
//   " "? punctuation+ [\r\n]*
//   \s*[\r\n]+  |  \s+(?!\S)  |  \s+
const char* PieceEnd(std::string_view text) {
  Cursor at(text);
  if (at.In(kHan)) {
    at.SkipRun(kHan);
    return at.position();
  }
  if (const char* end = WordEnd(at)) {
    return end + ContractionLength(text.substr(end - text.data()));
  }
  if (at.In(kNumber)) {
    for (int i = 0; i < 3 && at.In(kNumber); ++i) at.Advance();
    return at.position();
  }
  Cursor punctuation = at;
  if (at.code() == ' ') punctuation.Advance();
  if (punctuation.In(kPunctuation)) {
    punctuation.SkipRun(kPunctuation);
    punctuation.SkipRun(kLineBreak);
    return punctuation.position();
  }
  return WhitespaceEnd(at);
}

}  // namespace

size_t FirstPieceLength(std::string_view text) { return PieceEnd(text) - text.data(); }

std::vector<std::string_view> CutLongText(std::string_view text) {
  constexpr size_t kMaxChars = 400'000;
  constexpr size_t kMaxRunChars = 25'000;
  if (text.size() <= kMaxRunChars) return {text};

  std::vector<std::string_view> parts;
  const char* start = text.data();
  size_t chars = 0;  // The characters before this one, since the last multiple of kMaxChars.
  size_t run = 0;    // The run of blanks or non-blanks before this one, since the last cut.
  bool was_blank = false;
  for (Cursor at(text); !at.at_end(); at.Advance(), ++chars, ++run) {
    // A blank is what Python's isspace() accepts, which includes the four ASCII separators.
    const bool blank = at.In(kWhitespace) || (at.code() >= 0x1C && at.code() <= 0x1F);
    run *= static_cast<size_t>(blank == was_blank);  // A branch here is mispredicted at each word.
    was_blank = blank;
    if (chars == kMaxChars || run == kMaxRunChars) {
      parts.emplace_back(start, at.position());
      start = at.position();
      chars %= kMaxChars;
      run = 0;
    }
  }
  parts.emplace_back(start, text.data() + text.size());
  return parts;
}

}  // namespace sluice
