#include "text/chat/stop_strings.h"

#include <gtest/gtest.h>

namespace sluice::test {
namespace {

TEST(StopStrings, GiveTheSameTextHoweverItIsCut) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"xaaabz", "xa"}, {"12345", "12"}, {"aa é12", "aa é12"}, {"aab", ""}, {"éè", "é"}};
  for (const auto& [text, expected] : cases) {
    for (size_t piece = 1; piece <= text.size(); ++piece) {
      StopStrings stops({"", "aab", "12345", "34", "è"});
      std::string result;
      for (size_t at = 0; at < text.size(); at += piece)
        result += stops.Push(text.substr(at, piece));
      EXPECT_EQ(result + stops.Finish(), expected) << text << " by " << piece;
      EXPECT_EQ(stops.stopped(), text != expected);
    }
  }
}

}  // namespace
}  // namespace sluice::test
