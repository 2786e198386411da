#include "text/grammar/regex/char_set.h"

#include <algorithm>
#include <map>

#include <utf8proc.h>

namespace sluice {

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range& range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().second + 1) {
      ranges_.back().second = std::max(ranges_.back().second, range.second);
    } else {
      ranges_.push_back(range);
    }
  }
}

std::optional<CharSet> CharSet::OfCategory(std::string_view name) {
  static const auto categories = [] {
    const auto category = [](char32_t code) {
      return utf8proc_category(static_cast<utf8proc_int32_t>(code));
    };
    std::map<std::string_view, std::vector<Range>> found;
    for (char32_t first = 0, last = 0; first <= kMaxCodePoint; first = ++last) {
      const utf8proc_category_t own = category(first);
      while (last < kMaxCodePoint && category(last + 1) == own) ++last;
      const std::string_view both = utf8proc_category_string(static_cast<utf8proc_int32_t>(first));
      found[both].emplace_back(first, last);
      found[both.substr(0, 1)].emplace_back(first, last);
    }
    return found;
  }();
  const auto found = categories.find(name);
  if (found == categories.end()) return std::nullopt;
  return CharSet(found->second);
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator~() const {
  CharSet others;
  char32_t first = 0;
  for (const Range& range : ranges_) {
    if (first < range.first) others.ranges_.emplace_back(first, range.first - 1);
    first = range.second + 1;
  }
  if (first <= kMaxCodePoint) others.ranges_.emplace_back(first, kMaxCodePoint);
  return others;
}

bool CharSet::Contains(char32_t code) const {
  const auto found = std::ranges::lower_bound(ranges_, code, {}, &Range::second);
  return found != ranges_.end() && found->first <= code;
}

}  // namespace sluice
