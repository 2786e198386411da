#include "text/chat/stop_strings.h"

#include <algorithm>
#include <utility>

namespace sluice {

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
}

std::string StopStrings::Push(std::string_view text) {
  if (stopped()) return "";
  held_ += text;
  // The end and the start of the match that ends first.
  std::pair first = {std::string::npos, std::string::npos};
  for (const std::string& stop : stops_) {
    if (const size_t at = held_.find(stop); at != std::string::npos)
      first = std::min(first, {at + stop.size(), at});
  }
  if (const auto [end, start] = first; start != std::string::npos) {
    found_ = held_.substr(start, end - start);
    return Finish().substr(0, start);
  }

  std::string_view rest = held_;
  while (!rest.empty() && std::ranges::none_of(stops_, [&](const std::string& stop) {
    return stop.starts_with(rest);
  })) {
    rest.remove_prefix(1);
  }
  std::string safe = held_.substr(0, held_.size() - rest.size());
  held_.erase(0, safe.size());
  return safe;
}

std::string StopStrings::Finish() { return std::exchange(held_, {}); }

}  // namespace sluice
