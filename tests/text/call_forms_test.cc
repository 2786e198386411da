// Parsing the tool calls that are not ChatML's JSON: XML elements, DSML, and a JSON list.

#include <gmock/gmock.h>

#include "marker_formats.h"

namespace sluice::test {
namespace {

// Returns reasoning, content and calls with '|' between them.
std::string Parsed(std::string_view format_name, std::string_view output, bool thinking = false) {
  const ToolTypes tools = {{{"f",
                             {{{"s", kStringType},
                               {"n", kNumberTypes | kBooleanType | kArrayType},
                               {"maybe", kStringType | kNullType},
                               {"either", kStringType | kIntegerType}}}}}};
  const NamedFormat format(format_name);
  const OutputMessage message = format.Parse(format.Ids(output), thinking, &tools).message;
  std::string text = message.reasoning + '|' + message.content;
  for (const ToolCall& call : message.tool_calls) text += '|' + call.name + call.arguments;
  return text;
}

std::string XmlArgument(std::string_view key, std::string_view value,
                        std::string_view format = "qwen3.6") {
  return Parsed(format, fmt::format("<tool_call>\n<function=f>\n<parameter={}>\n{}\n</parameter>\n"
                                    "</function>\n</tool_call><|im_end|>",
                                    key, value));
}

TEST(XmlCalls, TheSchemaDecidesWhatIsAString) {
  EXPECT_EQ(XmlArgument("s", "12"), R"(||f{"s": "12"})");
  EXPECT_EQ(XmlArgument("s", ""), R"(||f{"s": ""})");
  EXPECT_EQ(XmlArgument("s", "\n \"é\" <think></a>\n"), R"(||f{"s": "\n \"é\" <think></a>\n"})");
  EXPECT_EQ(XmlArgument("n", "12"), R"(||f{"n": 12})");
  EXPECT_EQ(XmlArgument("n", "True"), R"(||f{"n": true})");
  EXPECT_EQ(XmlArgument("n", "twelve"), R"(||f{"n": "twelve"})");
  EXPECT_EQ(XmlArgument("n", R"(["\"</parameter>"])"), R"(||f{"n": ["\"</parameter>"]})");
  EXPECT_EQ(XmlArgument("maybe", "null"), R"(||f{"maybe": null})");
  EXPECT_EQ(XmlArgument("maybe", "nullable"), R"(||f{"maybe": "nullable"})");
  EXPECT_EQ(XmlArgument("maybe", "\"a\""), R"(||f{"maybe": "\"a\""})");
  EXPECT_EQ(XmlArgument("maybe", "None"), R"(||f{"maybe": "None"})");
  EXPECT_EQ(XmlArgument("maybe", "None", "qwen3-coder"), R"(||f{"maybe": null})");
  EXPECT_EQ(XmlArgument("either", "1"), R"(||f{"either": 1})");
  EXPECT_EQ(XmlArgument("either", "\"1\""), R"(||f{"either": "1"})");
  EXPECT_EQ(XmlArgument("either", "1.5"), R"(||f{"either": "1.5"})");
  EXPECT_EQ(XmlArgument("unknown", "{}"), R"(||f{"unknown": {}})");
}

TEST(XmlCalls, SlipsLoseNoText) {
  const std::pair<const char*, const char*> cases[] = {
      {"Wait\n\n<tool_call>\n<function=f>\n</function>\n</tool_call>\n<tool_call><function=g>",
       "|Wait|f{}|g{}"},
      {"<tool_call><function=f><parameter=s>a</parameter><parameter=n>1</parameter></tool_call>",
       R"(||f{"s": "a", "n": 1})"},
      {"<tool_call>\n<function=f>\n<parameter=s>\na\n</function>\n</tool_call>",
       R"(||f{"s": "a"})"},
      {"<tool_call>so <function=f>\n<b>\n</function></tool_call>\nmore", "|so \n<b>\nmore|f{}"},
      {"<tool_call>\n<parameter=s>\na\n</tool_call>", "|<parameter=s>\na"}};
  for (const auto& [output, parsed] : cases)
    EXPECT_EQ(Parsed("qwen3.6", output + std::string("<|im_end|>")), parsed);
}

TEST(XmlCalls, OneWithinTheReasoningCountsOnlyIfTheTurnEndsThere) {
  const std::string call = "Hm\n<tool_call>\n<function=f>\n</function>\n</tool_call>";
  EXPECT_EQ(Parsed("qwen3.6", call + "<|im_end|>", true), "Hm||f{}");
  EXPECT_EQ(Parsed("qwen3.6", call + "\n</think>\n\nNo<|im_end|>", true), call + "|No");
}

constexpr std::string_view kDsmlCalls =
    "\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n"
    "<｜DSML｜parameter name=\"a string=\" string=\"true\">\n1 </b> <</｜DSML｜parameter>\n"
    "<｜DSML｜parameter name=\"s\" string=\"false\">[1, \"é\"]</｜DSML｜parameter>\n"
    "</｜DSML｜invoke>\n<｜DSML｜invoke name=\"g\">\n\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>";
constexpr std::string_view kDsmlParsed = R"(|f{"a string=": "\n1 </b> <", "s": [1, "é"]}|g{})";

std::string ParsedDsml(const std::string& output) {
  return Parsed("deepseek-v4", output + "<｜end▁of▁sentence｜>", /*thinking=*/true);
}

TEST(DsmlCalls, AttributesDecideWhatIsAStringAndOtherTextIsKeptAsItIs) {
  EXPECT_EQ(ParsedDsml(fmt::format("Hm\n</think>\n1 <{}", kDsmlCalls)),
            fmt::format("Hm\n|\n1 <{}", kDsmlParsed));
  EXPECT_EQ(ParsedDsml("a <</think>b\n\n<"), "a <|b\n\n<");
}

TEST(DsmlCalls, SlipsLoseNoText) {
  EXPECT_EQ(ParsedDsml(fmt::format("Hm{}", kDsmlCalls)), fmt::format("Hm|{}", kDsmlParsed));
  EXPECT_EQ(ParsedDsml(fmt::format("</think>{} Done", kDsmlCalls)),
            fmt::format("|Done{}", kDsmlParsed));
  EXPECT_EQ(ParsedDsml("Use <｜DSML｜ here</think>"), "Use <｜DSML｜ here|");
  EXPECT_EQ(ParsedDsml("</think><｜DSML｜invoke name=\"f\"><｜DSML｜parameter name=\"a\">1"
                       "<｜DSML｜parameter name=\"b\" string=\"false\">x"),
            R"(||f{"a": "1", "b": "x"})");
}

TEST(CallList, FollowsTheMarkerOrItsSpellingAtTheStart) {
  const std::string list =
      R"([{"name": "f", "arguments": {"s": "]}"}}, {"arguments": {}, "name": "g"}]<|end_of_text|>)";
  EXPECT_EQ(Parsed("granite-3.1", "So<|tool_call|>" + list), R"(|So|f{"s": "]}"}|g{})");
  EXPECT_EQ(Parsed("granite-3.1", "<tool_call>" + list), R"(||f{"s": "]}"}|g{})");
  EXPECT_EQ(Parsed("granite-3.1", "A <tool_call>[]"), "|A <tool_call>[]");
  EXPECT_EQ(Parsed("granite-3.1", "<tool_<|end_of_text|>"), "|<tool_");
  EXPECT_EQ(Parsed("granite-3.1", R"(<|tool_call|>[{"name": "f"}] Done, [1])"), "|Done, [1]|f{}");

  const NamedFormat granite("granite-3.1");
  EXPECT_THAT(granite.Parse(granite.Ids("<tool_call>" + list), false, nullptr).message.content,
              testing::StartsWith("<tool_call>[{"));
}

TEST(CallForms, ACallThatIsCutIsNoJsonAndItsStringsHaveStreamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"qwen3.6", "<tool_call>\n<function=f>\n<parameter=s>\nlong text"},
      {"deepseek-v4",
       R"(<｜DSML｜invoke name="f"><｜DSML｜parameter name="s" string="true">long text)"},
      {"granite-3.1", R"(<tool_call>[{"name": "f", "arguments": {"s": "long text)"}};
  const ToolTypes tools = {{{"f", {.others = kStringType}}}};
  for (const auto& [name, output] : cases) {
    const NamedFormat format(name);
    const std::unique_ptr<TurnParser> parser = format->NewParser(false, &tools);
    for (const TokenId id : format.Ids(output)) parser->Push(id);
    EXPECT_EQ(parser->message().tool_calls.at(0).arguments, R"({"s": "long text)");
    EXPECT_THAT(parser->Finish(), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace sluice::test
