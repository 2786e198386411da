// Ends an answer that arrives in pieces just before the first stop string that is complete. However
// the answer is cut, the results add up to the same text. One thread at a time may use it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice {

class StopStrings {
 public:
  // The `stops` must be valid UTF-8, as the text is. Empty ones are ignored.
  explicit StopStrings(std::vector<std::string> stops);

  // Adds `text`, and returns what can no longer be part of a stop string.
  std::string Push(std::string_view text);
  // Returns what Push has held back.
  std::string Finish();
  bool stopped() const { return !found_.empty(); }
  const std::string& found() const { return found_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace sluice
