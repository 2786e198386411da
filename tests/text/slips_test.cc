// When a model slips in its markup, every word that it wrote must still reach the client.

#include <random>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "parse_output.h"
#include "support/files.h"
#include "text/chat/chat_format.h"
#include "vocabulary.h"

namespace sluice::test {
namespace {

const Tokenizer& K3Tokens() {
  static const Tokenizer tokenizer = MakeTokenizer();
  return tokenizer;
}

const Tokenizer& Qwen3Tokens() {
  static const Tokenizer tokenizer =
      Tokenizer::Load(SystemStorage(), DataDir() / "families" / "tokenizer");
  return tokenizer;
}

OutputMessage ReadTurn(const Tokenizer& tokenizer, std::string_view text, bool thinking = true) {
  return ParseOutput(*ChatFormat::Require(tokenizer)->NewParser(thinking, nullptr),
                     tokenizer.Encode(text, Tokenizer::Mode::kSpecial))
      .message;
}

// A well-formed turn with random parts, in which no word occurs twice, and ways to spoil it.
class RandomTurn {
 public:
  explicit RandomTurn(uint32_t seed) : random_(seed) {}

  size_t Below(size_t bound) { return random_() % bound; }
  const std::vector<std::string>& words() const { return words_; }
  std::string text() const { return fmt::to_string(fmt::join(pieces_, "")); }

  void WriteK3(bool thinking) {
    if (thinking) {
      pieces_.push_back(Words());
      Tag("<|close|>", "think");
      Tag("<|open|>", "response");
    }
    pieces_.push_back(Words());
    Tag("<|close|>", "response");
    if (size_t calls = Below(3); calls > 0) {
      Tag("<|open|>", "tools");
      for (; calls > 0; --calls) WriteK3Call();
      Tag("<|close|>", "tools");
    }
    Tag("<|close|>", "message");
  }

  void WriteQwen3(bool thinking) {
    if (thinking) {
      Marker("<think>");
      pieces_.push_back("\n" + Words() + "\n");
      Marker("</think>");
    }
    pieces_.push_back("\n\n" + Words() + "\n");
    for (size_t calls = Below(3); calls > 0; --calls) {
      Marker("<tool_call>");
      const std::string name = fmt::format(R"("name": "{}")", Word());
      const std::string key = Word();
      const std::string arguments = fmt::format(
          R"("{}": {{"{}": "{}"}})", Below(4) == 0 ? "parameters" : "arguments", key, Words());
      pieces_.push_back(Below(4) == 0 ? fmt::format("\n{{{}, {}}}\n", arguments, name)
                                      : fmt::format("\n{{{}, {}}}\n", name, arguments));
      Marker("</tool_call>");
      pieces_.push_back("\n" + (Below(3) == 0 ? Words() : ""));
    }
  }

  // Drops, repeats or breaks a marker, swaps it with another, or puts another in its place.
  void Spoil() {
    if (markers_.empty()) return;
    std::string& marker = pieces_[markers_[Below(markers_.size())]];
    std::string& other = pieces_[markers_[Below(markers_.size())]];
    switch (Below(5)) {
      case 0:
        marker.clear();
        break;
      case 1:
        marker += marker;
        break;
      case 2:
        marker = Below(2) == 0 ? marker.substr(0, Below(marker.size() + 1))
                               : marker.substr(marker.empty() ? 0 : 1);
        break;
      case 3:
        std::swap(marker, other);
        break;
      default:
        marker = other;
    }
  }

 private:
  std::string Word() { return words_.emplace_back(fmt::format("W{}w", words_.size())); }
  // There are two or more, since one word between <|open|> and <|sep|> is a tag.
  std::string Words() {
    std::string text = Word();
    for (size_t more = 1 + Below(3); more > 0; --more) text += " " + Word();
    return text;
  }

  void Marker(const char* marker) {
    markers_.push_back(pieces_.size());
    pieces_.emplace_back(marker);
  }

  void Tag(const char* marker, const std::string& header) {
    Marker(marker);
    pieces_.push_back(header);
    Marker("<|sep|>");
  }

  void WriteK3Call() {
    Tag("<|open|>", fmt::format(R"(call tool="{}" index="1")", Word()));
    const bool whole = Below(4) == 0;
    for (size_t values = whole ? 1 : Below(3); values > 0; --values) {
      const char* type = Below(2) == 0 ? "string" : "array";
      Tag("<|open|>", whole ? R"(json type="object")"
                            : fmt::format(R"(argument key="{}" type="{}")", Word(), type));
      pieces_.push_back(Words());
      Tag("<|close|>", whole ? "json" : "argument");
    }
    Tag("<|close|>", "call");
  }

  std::mt19937 random_;
  std::vector<std::string> pieces_, words_;
  std::vector<size_t> markers_;  // Indices into `pieces_`.
};

void CheckNoWordIsLost(const Tokenizer& tokenizer, void (RandomTurn::*write)(bool),
                       const char* stop) {
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    RandomTurn turn(seed);
    const bool thinking = turn.Below(3) != 0;
    (turn.*write)(thinking);
    for (size_t slips = 1 + turn.Below(3); slips > 0; --slips) turn.Spoil();
    const std::string text = turn.text() + (turn.Below(4) == 0 ? "" : stop);
    const OutputMessage message = ReadTurn(tokenizer, text, thinking);
    std::string all = message.reasoning + '\n' + message.content;
    for (const ToolCall& call : message.tool_calls) all += '\n' + call.name + '\n' + call.arguments;
    for (const std::string& word : turn.words())
      ASSERT_THAT(all, testing::HasSubstr(word)) << "seed " << seed << ": " << text;
  }
}

TEST(Slips, LoseNoWordInK3sFormat) {
  CheckNoWordIsLost(K3Tokens(), &RandomTurn::WriteK3, "<|end_of_msg|>");
}

TEST(Slips, LoseNoWordInQwen3sFormat) {
  CheckNoWordIsLost(Qwen3Tokens(), &RandomTurn::WriteQwen3, "<|im_end|>");
}

TEST(Slips, K3sAnswerFollowsABrokenSeparator) {
  for (const std::string separator : {"", "<|sep|", "<|sep", "<sep>"}) {
    const std::string answer =
        "Add.<|close|>think<|sep|><|open|>response" + separator + "It is four.";
    for (const char* end : {"", "[EOS]", "<|close|>response<|sep|>[EOS]"})
      EXPECT_EQ(ReadTurn(K3Tokens(), answer + end), (OutputMessage{"Add.", "It is four."}));
  }
}

TEST(Slips, K3sAnswerStillStreamsAfterALostSeparator) {
  OutputParser parser(K3Tokens(), /*thinking=*/true);
  for (const TokenId id :
       K3Tokens().Encode("<|open|>responseIt is four", Tokenizer::Mode::kSpecial))
    parser.Push(id);
  EXPECT_EQ(parser.message().content, "It is four");
}

TEST(Slips, AHeaderThatIsCutIsNoText) {
  const std::string header = R"(call tool="f" index="1")";
  for (size_t length = 0; length <= header.size(); ++length)
    EXPECT_EQ(ReadTurn(K3Tokens(), "<|open|>" + header.substr(0, length)), OutputMessage{});
}

TEST(Slips, ReasoningThatEndsTheTurnIsTheAnswer) {
  const OutputMessage both = {"It is four.", "It is four."};
  EXPECT_EQ(ReadTurn(K3Tokens(), "It is four.<|close|>message<|sep|>[EOS]"), both);
  EXPECT_EQ(ReadTurn(K3Tokens(), "It is four.[EOS]"), both);
  EXPECT_EQ(ReadTurn(Qwen3Tokens(), "<think>\nIt is four.<|im_end|>"), both);
  EXPECT_EQ(ReadTurn(Qwen3Tokens(), "<think>\nIt is four.<|endoftext|>"), both);
  EXPECT_EQ(ReadTurn(Qwen3Tokens(), "<think>\nIt is").content, "");
}

TEST(Slips, K3sCallSurvivesAWrongOrRepeatedTag) {
  const OutputMessage message = ReadTurn(
      K3Tokens(),
      R"(<|close|>call tool="f"<|sep|><|open|>call tool="f"<|sep|>Well.<|open|>argument key="k"v)"
      R"(<|open|>argument<|sep|><|close|>call<|sep|>[EOS])");
  ASSERT_EQ(message.tool_calls.size(), 1);
  EXPECT_EQ(message.tool_calls[0].arguments, R"({"k":"v"})");
  EXPECT_EQ(message.content, "Well.");
}

TEST(Slips, Qwen3sCallInOpenReasoningCountsOnlyIfItEndsTheTurn) {
  const std::string call = R"(<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)";
  const OutputMessage called = ReadTurn(Qwen3Tokens(), "<think>\nAsk.\n" + call + "<|im_end|>");
  ASSERT_EQ(called.tool_calls.size(), 1);
  EXPECT_EQ(called.tool_calls[0].arguments, R"({"a": 1})");
  EXPECT_EQ(called.reasoning + "|" + called.content, "Ask.|");
  EXPECT_EQ(ReadTurn(Qwen3Tokens(), "<think>\nNot " + call + "\n</think>\n\nNo.<|im_end|>"),
            (OutputMessage{"Not " + call, "No."}));
}

TEST(Slips, Qwen3sArgumentsEndWithTheirObject) {
  const std::string arguments = R"({"a": "\"} <think>"})";
  const OutputMessage message = ReadTurn(
      Qwen3Tokens(), R"(<tool_call>{"name": "f", "arguments": )" + arguments + "}\nDone.<|im_end|>",
      false);
  EXPECT_EQ(message.tool_calls.at(0).arguments, arguments);
  EXPECT_EQ(message.content, "Done.");
}

}  // namespace
}  // namespace sluice::test
