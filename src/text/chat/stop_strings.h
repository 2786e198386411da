#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// Ends a text that arrives in pieces before the first stop string to be complete. However the text
// is cut, the results add up to the same.
class StopStrings {
 public:
  // Valid UTF-8, as the text is. Empty ones are ignored.
  explicit StopStrings(std::vector<std::string> stops);

  // What can no longer be part of a stop string.
  std::string Push(std::string_view text);
  // What was held back.
  std::string Finish();
  bool stopped() const { return !found_.empty(); }
  const std::string& found() const { return found_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace sluice
