// The real vocabulary, against ids computed by Moonshot's own code.

#include <sstream>

#include <gmock/gmock.h>

#include "base/json/json.h"
#include "parse_output.h"
#include "support/files.h"
#include "text/chat/kimi_k3/chat_encoder.h"
#include "text/chat/tokenize_line.h"

namespace sluice {
namespace {

Tokenizer RealTokenizer() { return Tokenizer::Load(SystemStorage(), test::ReferenceDir() / "k3"); }

std::vector<std::string> Cases(const char* file) {
  std::istringstream stream(test::ReadFile(test::ReferenceDir() / "golden" / file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  EXPECT_FALSE(lines.empty()) << file;
  return lines;
}

std::vector<TokenId> Ids(const Json& array) {
  std::vector<TokenId> ids;
  for (const Json& id : array.items()) ids.push_back(std::stoi(id.text()));
  return ids;
}

TEST(Golden, Tokenizer) {
  SLUICE_NEED_REFERENCE();
  const Tokenizer tokenizer = RealTokenizer();
  EXPECT_EQ(tokenizer.size(), 163840);
  for (const std::string& line : Cases("tokenizer.jsonl")) {
    SCOPED_TRACE(line.substr(0, 100));
    const Json expected = ParseJson(line);
    const std::vector<TokenId> ordinary = Ids(expected["ids"]);
    const std::vector<TokenId> special =
        expected["ids_special"].is_null() ? ordinary : Ids(expected["ids_special"]);
    EXPECT_EQ(TokenizeLine(tokenizer, line), ordinary);
    EXPECT_EQ(TokenizeLine(tokenizer, line, Tokenizer::Mode::kSpecial), special);
    EXPECT_TRUE(tokenizer.Decode(ordinary) == expected["text"].text());
    EXPECT_TRUE(tokenizer.Decode(special) == expected["text"].text());
  }
}

TEST(Golden, ChatPrompts) {
  SLUICE_NEED_REFERENCE();
  const Tokenizer tokenizer = RealTokenizer();
  for (const std::string& line : Cases("chat.jsonl")) {
    const Json expected = ParseJson(line);
    SCOPED_TRACE(expected["name"].text());
    const std::vector<TokenId> ids = TokenizeLine(tokenizer, line);
    EXPECT_EQ(tokenizer.Decode(ids), expected["text"].text());
    EXPECT_EQ(ids, Ids(expected["ids"]));
  }
}

TEST(Golden, VendorTokenCounts) {
  SLUICE_NEED_REFERENCE();
  const Tokenizer tokenizer = RealTokenizer();
  for (const std::string& line : Cases("chat-vendor-counts.jsonl")) {
    const Json expected = ParseJson(line);
    // Moonshot's service does not count the tag that opens the first channel.
    EXPECT_EQ(TokenizeLine(tokenizer, line).size() - 3,
              std::stoul(expected["prompt_tokens"].text()))
        << expected["name"].text();
  }
}

TEST(Golden, ModelOutput) {
  SLUICE_NEED_REFERENCE();
  const Tokenizer tokenizer = RealTokenizer();
  for (const std::string& line : Cases("chat-output.jsonl")) {
    const Json expected = ParseJson(line);
    SCOPED_TRACE(expected["name"].text());
    const auto [message, finish_reason] =
        test::ParseOutput(tokenizer, expected["thinking"].is_true(), Ids(expected["ids"]));
    constexpr std::string_view kFinishReasons[] = {"stop", "tool_calls", "length"};
    EXPECT_EQ(kFinishReasons[static_cast<int>(finish_reason)], expected["finish_reason"].text());
    EXPECT_EQ(message.reasoning, expected["message"]["reasoning_content"].text());
    EXPECT_EQ(message.content, expected["message"]["content"].text());
    const std::vector<Json>& calls = expected["message"]["tool_calls"].items();
    ASSERT_EQ(message.tool_calls.size(), calls.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      EXPECT_EQ(message.tool_calls[i].name, calls[i]["function"]["name"].text());
      EXPECT_EQ(message.tool_calls[i].arguments, calls[i]["function"]["arguments"].text());
    }
  }
}

TEST(Golden, RegularOutputEncodesToTheSameIds) {
  SLUICE_NEED_REFERENCE();
  const Tokenizer tokenizer = RealTokenizer();
  const ChatEncoder encoder(tokenizer);
  for (const std::string& line : Cases("chat-output.jsonl")) {
    const Json expected = ParseJson(line);
    if (expected["source"].text() != "encoder") continue;
    const bool thinking = expected["thinking"].is_true();
    const std::vector<TokenId> generated = Ids(expected["ids"]);
    ChatRequest request{.messages = {{.content = {"Hi"}}},
                        .effort = thinking ? Effort::kMax : Effort::kNone};

    std::vector<TokenId> ids = encoder.Encode(request);
    const std::vector<TokenId> next =
        encoder.ComposeNextTurn(generated, {.content = {"More"}}, request.effort).ids;
    ids.insert(ids.end(), generated.begin(), generated.end());
    ids.insert(ids.end(), next.begin(), next.end());

    request.messages.push_back(
        test::AsHistory(test::ParseOutput(tokenizer, thinking, generated).message));
    request.messages.push_back({.content = {"More"}});
    EXPECT_EQ(encoder.Encode(request), ids) << expected["name"].text();
  }
}

}  // namespace
}  // namespace sluice
