// A set of Unicode code points, as a character class of a pattern describes it.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace sluice {

inline constexpr char32_t kMaxCodePoint = 0x10FFFF;

class CharSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  // Both ends are included.

  CharSet() = default;
  CharSet(std::initializer_list<Range> ranges) : CharSet(std::vector<Range>(ranges)) {}
  // `ranges` may overlap and be in any order.
  explicit CharSet(std::vector<Range> ranges);

  // Returns the general category that has the short name `name`, such as "L" or "Nd".
  static std::optional<CharSet> OfCategory(std::string_view name);

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  CharSet operator~() const;
  bool operator<(const CharSet& other) const { return ranges_ < other.ranges_; }

  bool Contains(char32_t code) const;
  // The ranges are sorted, and no two touch.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace sluice
