// What each keyword of JSON Schema takes and refuses, alone and beside others.

#include <array>

#include <gmock/gmock.h>

#include "support/errors.h"
#include "text/grammar/languages.h"

namespace sluice::test {
namespace {

std::shared_ptr<const Grammar> Leniently(const std::string& schema) {
  return TextGrammar(ResponseFormat::kJsonSchema, ParseJson(schema), nullptr, /*strict=*/false);
}

bool CanBegin(const std::string& schema, std::string_view text) {
  const auto grammar = Under(schema);
  Matcher matcher(*grammar);
  return matcher.Next(matcher.start(), text) != Matcher::kDead;
}

TEST(Keywords, PatternsFormatsAndLengthsHoldTogether) {
  ExpectLanguage(R"({"pattern": "^(\"é\\n)+$", "minLength": 4, "maxLength": 7})",
                 {R"("\"é\n\"é\n")"}, {R"("\"é\n")", R"("\"é\n\"é\n\"é\n")"});
  EXPECT_FALSE(CanBegin(R"({"pattern": "^(abc)+$", "maxLength": 5})", R"("abca)"));
  ExpectLanguage(R"({"format": "email", "pattern": "\\.org$"})", {R"("a.b+c@d-e.org")"},
                 {R"("a@d.com")", R"("a..b@d.org")", R"("d.org")"});
  const std::array<const char*, 3> formats[] = {
      {"uri", "https://u@[::1]:80/a%20b?c=d#e", "a/b"},
      {"uri-reference", "../a?b", "a b"},
      {"ipv4", "10.0.255.1", "10.0.256.1"},
      {"ipv6", "1:2::ffff:1.2.3.4", "1::2::3"},
      {"hostname", "a-1.example", "a-.example"},
      {"duration", "P1DT30M", "P1DT"},
      {"date-time", "2000-02-29T23:59:59.5+01:00", "1900-02-29T00:00:00Z"},
      {"uuid4", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"}};
  for (const auto& each : formats)
    ExpectLanguage(fmt::format(R"({{"format": "{}"}})", each[0]), {QuoteJson(each[1])},
                   {QuoteJson(each[2])});
}

TEST(Keywords, MultiplesAreExactInDecimal) {
  for (const int hundredths : {1, 25, 30, 700, 2000}) {
    const auto grammar = Under(fmt::format(
        R"({{"multipleOf": {}, "exclusiveMinimum": -20, "maximum": 40}})", hundredths / 100.0));
    for (int i = -2500; i < 4500; i += 5) {
      ASSERT_EQ(Takes(*grammar, fmt::format("{:.2f}", i / 100.0)),
                i % hundredths == 0 && i > -2000 && i <= 4000)
          << i << " by " << hundredths;
    }
  }
}

TEST(Keywords, UniqueItemsAreComparedByValue) {
  ExpectLanguage(
      R"({"uniqueItems": true})",
      {R"(["a", "ab", "", 1, 10, 1.5, true, "1", [1, 2], [2, 1]])",
       R"([{"a": 1, "b": 2}, {"b": 1, "a": 2}])"},
      {R"(["a", "b", "a"])", R"(["a", "\u0061"])", "[1, 1.0]", "[0, -0]", "[10, 1e1]",
       R"([[{"a": 1, "b": 2}], [{"b": 2.0, "a": 1}]])", R"([{"a": 1}, {"a": 2, "a": 1}])"});
  ExpectLanguage(R"({"items": {"type": "array", "uniqueItems": true}, "uniqueItems": true,
                     "minItems": 2, "maxItems": 3})",
                 {"[[1], [1, 2], []]"},
                 {"[[1]]", "[[1], [1]]", "[[1], [2, 2]]", "[[], [1], [2], [3]]"});
}

TEST(Keywords, UniqueItemsLeaveNoDeadEnds) {
  const std::string schema = R"({"items": {"enum": ["red", "rose"]}, "uniqueItems": true})";
  EXPECT_TRUE(CanBegin(schema, R"(["red", "ro)"));
  EXPECT_FALSE(CanBegin(schema, R"(["red", "re)"));
  EXPECT_FALSE(CanBegin(schema, R"(["red", "rose",)"));
}

TEST(Keywords, KeysFollowTheirPatternsNamesAndCounts) {
  ExpectLanguage(
      R"({"properties": {"ab": {"maximum": 5}}, "additionalProperties": {"const": "x"},
                     "patternProperties": {"^a": {"type": "integer"}, "b$": {"minimum": 2}},
                     "propertyNames": {"maxLength": 3}})",
      {R"({"ab": 2, "a": 0, "b": 2.5, "c": "x", "acb": 9})"},
      {R"({"ab": 1})", R"({"ab": 6})", R"({"acb": 2.5})", R"({"c": 1})", R"({"aaaa": 1})"});
  ExpectLanguage(R"({"minProperties": 2, "maxProperties": 3})", {R"({"a": 1, "b": 1, "c": 1})"},
                 {R"({"a": 1})", R"({"a": 1, "a": 2})", R"({"a": 1, "b": 1, "c": 1, "d": 1})"});
  ExpectLanguage(R"({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["c"],
                     "minProperties": 2, "maxProperties": 2})",
                 {R"({"a": 1, "c": 1})", R"({"b": 1, "c": 1})"},
                 {R"({"c": 1})", R"({"a": 1, "b": 1, "c": 1})"});
}

TEST(Keywords, CombinedSchemasAllHold) {
  ExpectLanguage(
      R"({"$ref": "#/$defs/n", "maximum": 6, "anyOf": [{"multipleOf": 3}, {"enum": [1, 7]}],
                     "$defs": {"n": {"allOf": [{"type": "integer"}, {"minimum": 1}]}}})",
      {"1", "3", "6"}, {"0", "2", "7", "9"});
  ExpectLanguage(R"({"oneOf": [{"type": "integer"}, {"minimum": 2}]})", {"1", "2.5"}, {"2", "3.0"});
  ExpectLanguage(R"({"properties": {"a": {}, "b": {}},
                     "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})",
                 {R"({"a": 1})", R"({"b": 1})"}, {"{}", R"({"a": 1, "b": 1})"});
  ExpectLanguage(R"({"type": "string", "not": {"enum": ["a"]}})", {R"("ab")"}, {R"("a")"});
  ExpectLanguage(R"({"properties": {"a": {"type": "boolean"}, "b": {}}, "required": ["a"],
                     "if": {"properties": {"a": {"const": true}}}, "then": {"required": ["b"]}})",
                 {R"({"a": false})", R"({"a": true, "b": 1})"}, {R"({"a": true})"});
}

TEST(Keywords, OldDraftsKeepTheirMeaning) {
  ExpectLanguage(R"({"$schema": "http://json-schema.org/draft-04/schema#", "id": "http://a/b.json",
                     "items": [{"$ref": "b.json#/definitions/n", "type": "null"}, {"$ref": "#d"}],
                     "additionalItems": false, "example": 1, "format": "int32", "definitions": {
                       "n": {"minimum": 1, "exclusiveMinimum": true},
                       "d": {"id": "#d", "properties": {"a": {}, "b": {}}, "dependencies": {"a": ["b"]}}}})",
                 {R"([2, {"b": 1}])", R"([2, {"a": 1, "b": 1}])"},
                 {"[1]", R"([2, {"a": 1}])", "[2, {}, 3]"});
}

TEST(Keywords, WithoutStrictTheRestIsEnforcedAndListed) {
  const auto grammar =
      Leniently(R"({"properties": {"x": {"type": "integer", "not": {"multipleOf": 2}},
      "y": {"pattern": "(", "maxLength": 1}, "z": {"$ref": "other.json"}}, "required": ["x"]})");
  EXPECT_THAT(grammar->unenforced(),
              testing::UnorderedElementsAre("properties.x.not", "properties.y.pattern",
                                            "properties.z.$ref"));
  EXPECT_TRUE(Takes(*grammar, R"({"x": 2, "y": "a", "z": []})"));
  EXPECT_FALSE(Takes(*grammar, R"({"x": 2, "y": "ab"})"));
  EXPECT_THAT(Leniently(R"({"pattern": "a", "unknown": 1})")->unenforced(), testing::IsEmpty());

  std::string items = "{}";
  for (int i = 0; i < 1010; ++i) items += R"(, {"contains": {}})";
  EXPECT_EQ(Leniently(R"({"prefixItems": [)" + items + "]}")->unenforced().size(),
            Grammar::kMaxUnenforced);
}

TEST(Keywords, WithoutStrictTheWorstCaseIsAnyJson) {
  for (const char* schema : {"false", R"({"uniqueItems": true, "minItems": 2000000})"}) {
    EXPECT_THAT([&] { Under(schema); }, FailsWith(ErrorKind::kInput, ""));
    const auto grammar = Leniently(schema);
    EXPECT_THAT(grammar->unenforced(), testing::ElementsAre("schema"));
    EXPECT_TRUE(Takes(*grammar, "[1, 1]"));
    EXPECT_LT(grammar->bytes(), 10'000);
  }
}

TEST(Keywords, WhatOnlyAWiderReadingAllowsIsReported) {
  const std::array<const char*, 3> cases[] = {
      {R"({"format": "time", "pattern": "^\\d\\d:\\d\\d$"})", "format", R"("12:30")"},
      {R"({"type": ["string", "null"], "format": "time", "maxLength": 8})", "format", R"("12:30")"},
      {R"({"format": "email", "const": "root@localhost"})", "format", R"("root@localhost")"},
      {R"({"pattern": "^\\w+$", "enum": ["é", null]})", "pattern", R"("é")"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { Under(each[0]); }, FailsWith(ErrorKind::kInput, QuoteJson(each[1])));
    const auto grammar = Leniently(each[0]);
    EXPECT_THAT(grammar->unenforced(), testing::ElementsAre(each[1]));
    EXPECT_TRUE(Takes(*grammar, each[2])) << each[0];
    EXPECT_FALSE(Takes(*grammar, R"("no such text")")) << each[0];
  }
  ExpectLanguage(R"({"format": "date", "enum": ["2026-02-30", "2026-02-28"]})", {R"("2026-02-28")"},
                 {R"("2026-02-30")"});
}

TEST(Keywords, WithoutStrictABadPartLeavesTheRest) {
  const auto with = [](std::string_view part) {
    return Leniently(fmt::format(
        R"({{"properties": {{"a": {{"type": "string", "maxLength": 1}}, "b": {}}},
             "required": ["a", "b"]}})",
        part));
  };
  const auto leaf = with(R"({"type": "integer", "minimum": 2, "maximum": 1})");
  EXPECT_THAT(leaf->unenforced(), testing::ElementsAre("properties.b"));
  EXPECT_TRUE(Takes(*leaf, R"({"a": "x", "b": 7})"));
  for (const char* text : {R"({"a": "xy", "b": 7})", R"({"a": "x", "b": ""})"})
    EXPECT_FALSE(Takes(*leaf, text)) << text;
  for (const char* part : {"false", R"({"uniqueItems": true, "minItems": 2000000})"}) {
    const auto outline = with(part);
    EXPECT_THAT(outline->unenforced(), testing::ElementsAre("schema"));
    EXPECT_TRUE(Takes(*outline, R"({"a": "x", "b": []})"));
    for (const char* text : {"6", R"({"a": "x"})", R"({"a": 1, "b": []})"})
      EXPECT_FALSE(Takes(*outline, text)) << text;
  }
}

TEST(Keywords, ConstAndPrefixItemsHoldInEveryDraft) {
  ExpectLanguage(R"({"$schema": "http://json-schema.org/draft-04/schema#",
                     "oneOf": [{"const": 1}, {"const": 2}]})",
                 {"1", "2"}, {"3"});
  ExpectLanguage(R"({"$schema": "http://json-schema.org/draft-07/schema#",
                     "prefixItems": [{"const": 1}], "items": false})",
                 {"[1]"}, {"[2]", "[1, 1]"});
}

TEST(Keywords, DistinctEntriesMayComeFromDifferentSchemas) {
  ExpectLanguage(R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": "a"},
                     "uniqueItems": true, "minItems": 3})",
                 {R"([1, 2, "a"])"}, {"[1, 2]"});
  const std::string keys = R"({"patternProperties": {"^a$": {"const": 1}, "^b$": {"const": 2}},
                               "additionalProperties": false, "minProperties": )";
  ExpectLanguage(keys + "2}", {R"({"b": 2, "a": 1})"}, {R"({"a": 1})", R"({"a": 1, "a": 1})"});
  EXPECT_THAT([&] { Under(keys + "3}"); }, FailsWith(ErrorKind::kInput, "minProperties"));
}

// Returns `count` copies of `entry` as a list, each with its number in place of every #.
std::string Numbered(int count, std::string_view entry) {
  std::string list;
  for (int i = 0; i < count; ++i) {
    if (i > 0) list += ", ";
    for (const char c : entry) list += c == '#' ? std::to_string(i) : std::string(1, c);
  }
  return list;
}

TEST(Keywords, LargeButPlainSchemasStayWithinTheLimits) {
  ExpectLanguage(R"({"minimum": 0, "maximum": 1.7976931348623157e308, "multipleOf": 0.25})",
                 {"1000.75"}, {"0.3", "-1"});
  ExpectLanguage(R"({"pattern": "^[\\p{L}\\p{N} ]{1,255}$"})",
                 {R"("é 1")", QuoteJson(std::string(255, 'a'))},
                 {R"("")", R"("-")", QuoteJson(std::string(256, 'a'))});
  ExpectLanguage(fmt::format(R"({{"properties": {{{}}}, "additionalProperties": true}})",
                             Numbered(1500, R"("#_is_a_rather_long_key": {"const": #})")),
                 {R"({"7_is_a_rather_long_key": 7})"}, {R"({"7_is_a_rather_long_key": 8})"});
  ExpectLanguage(
      fmt::format(
          R"({{"properties": {{"t": {{"enum": [{}]}}}}, "required": ["t"], "allOf": [{}]}})",
          Numbered(20, "#"), Numbered(20, R"({"if": {"properties": {"t": {"const": #}}},
                                   "then": {"properties": {"k#": {}}, "required": ["k#"]}})")),
      {R"({"t": 0, "k0": 1})", R"({"t": 19, "k19": 1})"}, {R"({"t": 3})", R"({"t": 3, "k2": 1})"});
}

TEST(Keywords, OverlappingPatternsCountOnlyIfTheirSchemasDiffer) {
  const auto patterns = [](std::string_view entry) {
    return fmt::format(R"({{"patternProperties": {{{}}}}})", Numbered(10, entry));
  };
  const auto grammar = Under(patterns(R"("#": {"type": "null"})"));
  EXPECT_TRUE(Takes(*grammar, R"({"a190": null, "5": null})"));
  EXPECT_FALSE(Takes(*grammar, R"({"a190": 1})"));
  EXPECT_LT(grammar->size(), 2000);
  EXPECT_THAT([&] { Under(patterns(R"("#": {"minimum": #})")); },
              FailsWith(ErrorKind::kInput, "overlap in over 32 ways"));
}

}  // namespace
}  // namespace sluice::test
