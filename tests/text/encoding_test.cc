// UTF-8, text files, terminal output and JSON.

#include <random>

#include <gmock/gmock.h>

#include "base/json/json.h"
#include "base/terminal.h"
#include "base/utf8.h"
#include "os/text_file.h"
#include "support/errors.h"

namespace sluice {
namespace {

using namespace std::string_literals;
using test::FailsWith;

// Bytes that often make, and often break, characters and control sequences.
std::string TrickyBytes(std::mt19937& random) {
  constexpr std::string_view kBytes = "a[\r\n\x1B\x7F\x80\x9B\xAE\xBF\xC2\xE0\xE2\xED\xF0\xF4\xFF";
  std::string bytes(random() % 24, ' ');
  for (char& byte : bytes) byte = kBytes[random() % kBytes.size()];
  return bytes;
}

template <typename Unit>
std::string Serialize(std::basic_string_view<Unit> text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof(Unit); ++i) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof(Unit) - 1 - i : i)));
    }
  }
  return bytes;
}

std::string Canonical(std::string_view json) { return PrintJson(ParseJson(json)); }

TEST(Utf8, EveryCharacterSurvives) {
  for (char32_t code = 0; code <= 0x10FFFF; ++code) {
    if (IsHighSurrogate(code) || IsLowSurrogate(code)) continue;
    std::string bytes;
    AppendUtf8(code, bytes);
    const Utf8Char read = ReadUtf8(bytes);
    ASSERT_TRUE(read.code == code && read.bytes == bytes.size()) << static_cast<int>(code);
  }
}

TEST(Utf8, ReplacesEachMaximalSubpart) {
  EXPECT_EQ(RepairUtf8("x\xF1\x80\x80\xE1\x80\xC2y\x80z"), "x\uFFFD\uFFFD\uFFFDy\uFFFDz");
  EXPECT_EQ(RepairUtf8("\xC0\xAF"), "\uFFFD\uFFFD");            // Overlong.
  EXPECT_EQ(RepairUtf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");  // A surrogate.
  EXPECT_EQ(RepairUtf8("\xF4\x90"), "\uFFFD\uFFFD");            // Past U+10FFFF.
}

TEST(Utf8Decoder, HoldsBackOnlyWhatCanStillBeValid) {
  Utf8Decoder decoder;
  EXPECT_EQ(decoder.Push("a\xE2\x82"), "a");
  EXPECT_EQ(decoder.Push("\xAC\xFF"), "€\uFFFD");
  EXPECT_EQ(decoder.Push("\xF0\x9F"), "");
  EXPECT_EQ(decoder.Finish(), "\uFFFD");
  EXPECT_EQ(decoder.Finish(), "");
}

TEST(Utf8Decoder, DoesNotDependOnTheSplits) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string bytes = TrickyBytes(random);
    Utf8Decoder decoder;
    std::string text;
    for (const char byte : bytes) text += decoder.Push({&byte, 1});
    ASSERT_EQ(text + decoder.Finish(), RepairUtf8(bytes));
  }
}

TEST(TextFile, AllEncodingsGiveTheSameText) {
  const std::string text = "Grüße 😀\r\n";
  EXPECT_EQ(DecodeTextFile("", "f"), "");
  EXPECT_EQ(DecodeTextFile(text, "f"), text);
  EXPECT_EQ(DecodeTextFile("\uFEFF" + text, "f"), text);
  for (const bool big : {false, true}) {
    EXPECT_EQ(DecodeTextFile(Serialize<char16_t>(u"\uFEFFGrüße 😀\r\n", big), "f"), text);
    EXPECT_EQ(DecodeTextFile(Serialize<char32_t>(U"\uFEFFGrüße 😀\r\n", big), "f"), text);
  }
}

std::string DecodeInPieces(std::string_view bytes, size_t piece_bytes) {
  TextFileDecoder decoder("in.txt");
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += piece_bytes)
    decoder.Push(bytes.substr(at, piece_bytes), /*last=*/false, text);
  decoder.Push("", /*last=*/true, text);
  return text;
}

TEST(TextFile, DropsOnlyTheFirstMarkHoweverTheFileIsCut) {
  // Files that were joined, each with its mark.
  std::string text, utf16[2], utf32[2];
  for (int file = 0; file < 1000; ++file) {
    text += "\uFEFF好 😀\r\n";
    for (const bool big : {false, true}) {
      utf16[big] += Serialize<char16_t>(u"\uFEFF好 😀\r\n", big);
      utf32[big] += Serialize<char32_t>(U"\uFEFF好 😀\r\n", big);
    }
  }
  for (const std::string& bytes : {text, utf16[0], utf16[1], utf32[0], utf32[1]}) {
    for (const size_t piece_bytes : {1, 2, 3, 5, 1 << 16})
      EXPECT_EQ(DecodeInPieces(bytes, piece_bytes), text.substr(3));
  }
  for (const char* mark_alone : {"\xFF\xFE", "\xFE\xFF", "\uFEFF"})
    EXPECT_EQ(DecodeInPieces(mark_alone, 1), "");
  EXPECT_EQ(DecodeInPieces("\xEF\xBB", 1), "\xEF\xBB");
}

TEST(TextFile, RefusesWhatIsNotText) {
  const std::pair<std::string, std::string> cases[] = {
      {"hello\0world!"s, "NUL byte at offset 5"},
      {"\x89PNG\r\n\x1A\n\0\0\0\rIHDR"s, "NUL byte at offset 8"},
      {"\xFF\xFEx\0y"s, "UTF-16LE text, but has no valid character at offset 4"},
      {"\xFE\xFF\xD8\0\0x"s, "UTF-16BE text, but has no valid character at offset 2"},
      {"\xFF\xFE\0\0\0\0\x11\0"s, "UTF-32LE text, but has no valid character at offset 4"},
      {"\xFE\xFF\0x\xDC\0"s, "UTF-16BE text, but has no valid character at offset 4"},
      {"\xFE\xFF\0x\xD8\0"s, "UTF-16BE text, but has no valid character at offset 4"},
      {"\0\0\xFE\xFF\0\0\xD8\0"s, "UTF-32BE text, but has no valid character at offset 4"},
      {"\xFF\xFEx\0\0\0"s, "NUL character"},
      {Serialize<char16_t>(u"Hi", false), "offset 1. If it is UTF-16 without a byte-order mark"},
      {Serialize<char16_t>(u"Hi", true), "offset 0. If it is UTF-16 without a byte-order mark"},
  };
  for (const auto& c : cases) {
    const auto names_the_cause = FailsWith(ErrorKind::kInput, "in.txt", c.second, "UTF-8");
    EXPECT_THAT([&] { DecodeTextFile(c.first, "in.txt"); }, names_the_cause);
    EXPECT_THAT([&] { DecodeInPieces(c.first, 1); }, names_the_cause);
  }
  EXPECT_THAT([] { DecodeTextFile("caf\xE9 noir", "f"); },
              FailsWith(ErrorKind::kInput, "UTF-8", "0xE9 at offset 3"));
  EXPECT_THAT([] { DecodeTextFile("\uFEFFun\xE9", "f"); },
              FailsWith(ErrorKind::kInput, "UTF-8", "0xE9 at offset 5"));
}

TEST(Terminal, ShowsControlsAndKeepsText) {
  EXPECT_EQ(SafeForTerminal("é\t好\n👨\u200D👩"), "é\t好\n👨\u200D👩");
  EXPECT_EQ(SafeForTerminal("\x1B]0;x\a\b\x7F\0"s), "␛]0;x␇␈␡␀");
  EXPECT_EQ(SafeForTerminal("\xC2\x9B \x9B \xE2\x80"), "<U+009B> <0x9B> <0xE2><0x80>");
  EXPECT_EQ(SafeForTerminal("a\r\nb\rc\r"), "a\nb␍c");
  std::string bidi;
  AppendUtf8(0x202E, bidi);
  AppendUtf8(0x2066, bidi);
  EXPECT_EQ(SafeForTerminal(bidi), "<U+202E><U+2066>");
}

TEST(Terminal, NoSplitLetsAControlThrough) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string bytes = TrickyBytes(random);
    const size_t cut = random() % (bytes.size() + 1);
    const std::string shown =
        SafeForTerminal(bytes.substr(0, cut)) + SafeForTerminal(bytes.substr(cut));
    ASSERT_EQ(shown.find_first_of("\r\x1B\x7F"), std::string::npos);
    ASSERT_EQ(SafeForTerminal(shown), shown);
  }
}

TEST(Json, SortsKeysOnlyInCanonicalStyle) {
  const Json value = ParseJson(R"( {"é": 0, "b": 1, "a": [true, null, {}], "b": false} )");
  EXPECT_EQ(PrintJson(value), R"({"a":[true,null,{}],"b":false,"é":0})");
  EXPECT_EQ(PrintJson(value, JsonStyle::kSpaced), R"({"é": 0, "b": false, "a": [true, null, {}]})");
}

TEST(Json, IndentsAsPythonDoes) {
  EXPECT_EQ(PrintJson(ParseJson(R"({"b": [1, {}], "a": []})"), JsonStyle::kIndented),
            "{\n    \"b\": [\n        1,\n        {}\n    ],\n    \"a\": []\n}");
}

TEST(Json, PrintsNumbersAsPythonDoes) {
  EXPECT_EQ(ParseJson("1.50E+2").text(), "1.50E+2");
  EXPECT_EQ(Canonical("[-0,-0.0,1e2,0.0001,0.00001,1e15,1e16,15e15,5e-324,1e-999,-1e999]"),
            "[0,-0.0,100.0,0.0001,1e-05,1000000000000000.0,1e+16,1.5e+16,5e-324,0.0,-Infinity]");
  EXPECT_EQ(Canonical(std::string(400, '9')), std::string(400, '9'));
}

TEST(Json, DecodesAndEscapesStrings) {
  EXPECT_EQ(ParseJson(R"("\ud83d\ude00 \ud83d\u0041 \ude00")").text(), "😀 \uFFFDA \uFFFD");
  EXPECT_EQ(ParseJson("\"\xFF\"").text(), "\uFFFD");
  EXPECT_EQ(Canonical(R"("\/\"\\\b\f\n\r\t\u0000\u001F\u00e9")"),
            R"("/\"\\\b\f\n\r\t\u0000\u001fé")");
}

TEST(Json, IsStrict) {
  for (const char* text : {"", "01", "1.", "-", "1e", "+1", "NaN", "[1,]", "[1 2]", "{1:2}",
                           "{\"a\"}", "\"\n\"", "\"", "\"\\x\"", "\"\\u12\"", "1 1", "\uFEFF1"}) {
    EXPECT_FALSE(IsJson(text)) << text;
  }
  EXPECT_THAT([] { ParseJson("[1 2]"); }, FailsWith(ErrorKind::kInput, "offset 3", "',' or ']'"));
}

TEST(Json, LimitsNesting) {
  const std::string deepest = std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']');
  EXPECT_EQ(Canonical(deepest), deepest);
  EXPECT_THAT([&] { ParseJson("[" + deepest + "]"); }, FailsWith(ErrorKind::kInput, "512 levels"));
}

TEST(Json, ArgumentsKeepTheirSource) {
  const auto describe = [](std::string_view text) {
    std::string out;
    for (const JsonArgument& a : ParseJsonArguments(text).value_or(std::vector<JsonArgument>{})) {
      out += fmt::format("{} {} {};", a.key, JsonTypeName(a.type), a.text);
    }
    return out;
  };
  EXPECT_EQ(describe("{\"a\": [1,  2] , \"a\": \"\n\\t\", \"n\": -Infinity} more"),
            "a array [1,  2];a string \n\t;n number -Infinity;");
  for (const char* text : {" ", "[]", "{\"a\": 1"}) EXPECT_FALSE(ParseJsonArguments(text)) << text;
}

}  // namespace
}  // namespace sluice
