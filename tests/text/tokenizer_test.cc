#include "text/tokenizer/tokenizer.h"

#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "text/chat/tokenize_line.h"
#include "text/tokenizer/char_class.h"
#include "text/tokenizer/splitter.h"
#include "vocabulary.h"

namespace sluice {
namespace {

using test::FailsWith;
using ::testing::ElementsAre;
using Mode = Tokenizer::Mode;

// The pieces of `text`, joined by "|".
std::string Pieces(std::string_view text) {
  std::string joined;
  while (!text.empty()) {
    const size_t length = FirstPieceLength(text);
    joined.append(joined.empty() ? "" : "|").append(text.substr(0, length));
    text.remove_prefix(length);
  }
  return joined;
}

std::vector<size_t> PartSizes(const std::string& text) {
  std::vector<size_t> sizes;
  for (const std::string_view part : CutLongText(text)) sizes.push_back(part.size());
  return sizes;
}

std::string Repeat(std::string_view text, int times) {
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

// The definition of merging, with no regard for speed.
std::vector<TokenId> MergeSlowly(const std::string& piece, const std::vector<std::string>& merged) {
  std::map<std::string, TokenId> ids;
  for (int byte = 0; byte < 256; ++byte) ids[std::string(1, static_cast<char>(byte))] = byte;
  for (const std::string& token : merged) ids.emplace(token, ids.size());
  if (ids.contains(piece)) return {ids[piece]};

  std::vector<std::string> parts;
  for (const char byte : piece) parts.emplace_back(1, byte);
  while (true) {
    std::set<std::pair<TokenId, size_t>> pairs;
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto pair = ids.find(parts[i] + parts[i + 1]);
      if (pair != ids.end()) pairs.emplace(pair->second, i);
    }
    if (pairs.empty()) break;
    const size_t i = pairs.begin()->second;
    parts[i] += parts[i + 1];
    parts.erase(parts.begin() + i + 1);
  }
  std::vector<TokenId> result;
  result.reserve(parts.size());
  for (const std::string& part : parts) result.push_back(ids[part]);
  return result;
}

TEST(CharClass, CoversAllPlanes) {
  EXPECT_EQ(ClassOf(U'\n'), kLineBreak);
  EXPECT_EQ(ClassOf(U'。'), kSymbol);
  EXPECT_EQ(ClassOf(U'〇'), kHanNumeral);
  EXPECT_EQ(ClassOf(0xFFFF), kSymbol);
  EXPECT_EQ(ClassOf(0x10000), kCaseless);
  EXPECT_EQ(ClassOf(0x1F600), kSymbol);
  EXPECT_EQ(ClassOf(0x20000), kHanLetter);
  EXPECT_EQ(ClassOf(0xE01EF), kMark);
  EXPECT_EQ(ClassOf(0x10FFFF), kSymbol);
}

TEST(Splitter, FollowsThePattern) {
  EXPECT_EQ(Pieces("parseHTTPHeader URL"), "parse|HTTPHeader| URL");
  EXPECT_EQ(Pieces("I'LL we've it'ſ o'clock a'"), "I'LL| we've| it'ſ| o|'clock| a|'");
  EXPECT_EQ(Pieces("x=1234567;\r\n\ny"), "x|=|123|456|7|;\r\n\n|y");
  EXPECT_EQ(Pieces("a   b \n  \n  c  "), "a|  | b| \n  \n| | c|  ");
  EXPECT_EQ(Pieces("a (( 1\t2\nb"), "a| ((| |1|\t|2|\n|b");
  EXPECT_EQ(Pieces("中文abc。 漢字かな"), "中文|abc|。| |漢字|かな");
  EXPECT_EQ(Pieces("AあBC"), "Aあ|BC");
  EXPECT_EQ(Pieces("\u0301AB\n\u0301Ab"), "\u0301|AB|\n|\u0301Ab");
}

TEST(Splitter, CutsLongTextByCharacters) {
  EXPECT_THAT(PartSizes(Repeat("é", 25'000)), ElementsAre(50'000));
  EXPECT_THAT(PartSizes(Repeat("é", 50'001)), ElementsAre(50'000, 50'000, 2));
  EXPECT_THAT(PartSizes(Repeat("a", 25'000) + Repeat(" ", 25'000)), ElementsAre(50'000));
  EXPECT_THAT(PartSizes("a" + Repeat(" \x1C", 12'501)), ElementsAre(25'001, 2));
  EXPECT_THAT(PartSizes(Repeat("a ", 400'001)), ElementsAre(400'000, 400'000, 2));
  EXPECT_THAT(PartSizes(Repeat("a", 25'002) + Repeat(" a", 190'000)),
              ElementsAre(25'000, 375'000, 5'002));
}

TEST(Tokenizer, MergesLowestRankThenLeftmost) {
  const Tokenizer tokenizer = test::MakeTokenizer({"bc", "ab", "aa", "xyz"});
  EXPECT_THAT(tokenizer.Encode("abc"), ElementsAre('a', 256));
  EXPECT_THAT(tokenizer.Encode("aaa"), ElementsAre(258, 'a'));
  // No merge leads to "xyz", so only a whole piece can be that token.
  EXPECT_THAT(tokenizer.Encode("xyz\nxyzz"), ElementsAre(259, '\n', 'x', 'y', 'z', 'z'));
}

TEST(Tokenizer, MatchesTheDefinitionOnRandomVocabularies) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::string> parts = {"a", "b", "c"};
    const auto any_part = [&] { return parts[random() % parts.size()]; };
    while (parts.size() < 60) {
      std::string token = any_part();
      token += parts[random() % std::min<size_t>(parts.size(), 12)];
      if (std::count(parts.begin(), parts.end(), token) == 0) parts.push_back(token);
    }
    std::vector<std::string> merged(parts.begin() + 3, parts.end());
    std::shuffle(merged.begin(), merged.end(), random);

    // Short and long pieces, each twice, so that remembered ones are checked too.
    std::string text;
    std::vector<TokenId> expected;
    for (int length = 1; length < 30; ++length) {
      std::string piece;
      for (int i = 0; i < length; ++i) piece += any_part();
      const std::vector<TokenId> ids = MergeSlowly(piece, merged);
      for (int i = 0; i < 2; ++i) {
        text += piece + "\n";
        expected.insert(expected.end(), ids.begin(), ids.end());
        expected.push_back('\n');
      }
    }
    ASSERT_EQ(test::MakeTokenizer(merged).Encode(text), expected) << "seed " << seed;
  }
}

TEST(Tokenizer, OnlySpecialModeGivesSpecialIds) {
  const Tokenizer tokenizer = test::MakeTokenizer();
  EXPECT_EQ(tokenizer.Encode("<|open|>").size(), 8);
  EXPECT_THAT(tokenizer.Encode("<<|open|>a[EOS]<|reserved_token_300|>[E", Mode::kSpecial),
              ElementsAre('<', 259, 'a', 257, 300, '[', 'E'));
}

TEST(Tokenizer, TakesAnyBytesAndAnyIds) {
  const Tokenizer tokenizer = test::MakeTokenizer();
  EXPECT_THAT(tokenizer.Encode(""), ElementsAre());
  EXPECT_EQ(tokenizer.Encode("a\xFF"), tokenizer.Encode("a\uFFFD"));
  EXPECT_EQ(tokenizer.Decode(std::vector<TokenId>{-1, 'a', 512, 0xE2, 257}), "a\uFFFD[EOS]");
  EXPECT_EQ(tokenizer.FindSpecial(""), std::nullopt);
}

TEST(TokenizerFiles, TinyVocabularyFitsTheTinyCheckpoint) {
  const std::filesystem::path folder = test::DataDir() / "tiny-tokenizer";
  ASSERT_TRUE(Tokenizer::Present(SystemStorage(), folder));
  const Tokenizer tokenizer = Tokenizer::Load(SystemStorage(), folder);
  EXPECT_EQ(tokenizer.size(), 512);
  EXPECT_EQ(tokenizer.FindSpecial("<|end_of_msg|>"), 258);
  EXPECT_EQ(tokenizer.FindSpecial("[PAD]"), 511);
}

TEST(TokenizerFiles, NamesTheMissingFile) {
  const test::TempDir dir;
  const auto load = [&] { Tokenizer::Load(SystemStorage(), dir.path()); };
  EXPECT_FALSE(Tokenizer::Present(SystemStorage(), dir.path()));
  EXPECT_THAT(load, FailsWith(ErrorKind::kCheckpoint, "tiktoken.model is missing", "Download"));
  test::WriteFile(dir.path() / "tiktoken.model", test::ModelFile());
  EXPECT_THAT(load, FailsWith(ErrorKind::kCheckpoint, "tokenizer_config.json is missing"));
}

TEST(TokenizerFiles, ReadsWindowsCopies) {
  const auto for_windows = [](const std::string& file) {
    std::string copy = "\uFEFF";
    for (const char c : file) copy += c == '\n' ? "\r\n" : std::string(1, c);
    return copy + "\r\n";
  };
  const Tokenizer tokenizer(TiktokenScheme(for_windows(test::ModelFile({"ab"})),
                                           for_windows(test::ConfigFile(257)), "m"));
  EXPECT_THAT(tokenizer.Encode("ab[BOS]", Mode::kSpecial), ElementsAre(256, 257));
}

TEST(TokenizerFiles, ExplainsDamage) {
  const std::string model = test::ModelFile();
  const std::string config = test::ConfigFile(256);
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\n";
  const struct {
    std::string model, config, message;
  } cases[] = {
      {pointer, config, "m/tiktoken.model is a git-lfs pointer"},
      {model, pointer, "m/tokenizer_config.json is a git-lfs pointer"},
      {"", config, "no token for the byte 0x00"},
      {model + "YWI", config, "line 257 is not \"<base64> 256\""},
      {model + "YWI= 257", config, "line 257 is not"},
      {model + "Y!I= 256", config, "line 257 is not"},
      {model + "==== 256", config, "line 257 is not"},
      {model + "YQ== 256", config, "line 257 repeats a token"},
      {model, config.substr(0, 30), "m/tokenizer_config.json is damaged. Invalid JSON"},
      {model, "[]", "no added_tokens_decoder"},
      {model, test::ConfigFile(512), "special token 512, but tiktoken.model has 256"},
      {model, test::ConfigFile(256, {""}), "needs an id and a name"},
      {model, test::ConfigFile(256, {"a", "a"}), "two ids are named \"a\""},
  };
  for (const auto& c : cases) {
    EXPECT_THAT([&] { Tokenizer(TiktokenScheme(c.model, c.config, "m")); },
                FailsWith(ErrorKind::kCheckpoint, c.message));
  }
}

TEST(TokenizeLine, TakesTextOrRequest) {
  const Tokenizer tokenizer = test::MakeTokenizer();
  EXPECT_THAT(TokenizeLine(tokenizer, "{\"name\": 1, \"text\": \"a\"}\r"), ElementsAre('a'));
  EXPECT_THAT(TokenizeLine(tokenizer, R"({"text": "[BOS]"})", Mode::kSpecial), ElementsAre(256));
  const char* both = R"({"text": "a", "request": {"messages": [{"role": "user", "content": ""}]}})";
  EXPECT_EQ(TokenizeLine(tokenizer, both).front(), 259);
  for (const char* line : {"", "[]", "{}", R"({"text": 1})", R"({"request": 1})"}) {
    EXPECT_THAT([&] { TokenizeLine(tokenizer, line); }, FailsWith(ErrorKind::kInput, ".")) << line;
  }
}

}  // namespace
}  // namespace sluice
