#include "text/grammar/json_syntax.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace sluice {
namespace {

constexpr Grammar::Id kDone = Grammar::kReturn;
// A key that is to differ from others must do so within this many bytes.
constexpr size_t kMaxComparedKeyBytes = 64;

}  // namespace

JsonSyntax::JsonSyntax(Grammar& grammar) : grammar_(grammar) {
  // The well-formed sequences of the Unicode Standard's table 3-7.
  wide_character_ = Patterns({"[\xC2-\xDF]", "\xE0[\xA0-\xBF]", "[\xE1-\xEC\xEE\xEF][\x80-\xBF]",
                              "\xED[\x80-\x9F]", "\xF0[\x90-\xBF][\x80-\xBF]",
                              "[\xF1-\xF3][\x80-\xBF][\x80-\xBF]", "\xF4[\x80-\x8F][\x80-\xBF]"},
                             grammar.Range(0x80, 0xBF, kDone));
  character_ = grammar.Choice({grammar.Range(0, 0x7F, kDone), wide_character_});
  // Escapes exclude surrogates: a reader may refuse a lone one, and a pair counts as one character.
  const Id code = Patterns({"[0-9a-ce-fA-CE-F][0-9a-fA-F]", "[dD][0-7]"},
                           grammar.Pattern("[0-9a-fA-F][0-9a-fA-F]", kDone));
  escaped_character_ =
      grammar.Choice({grammar.Range(' ', '!', kDone), grammar.Range('#', '[', kDone),
                      grammar.Range(']', 0x7F, kDone), wide_character_,
                      grammar.Pattern("\\[\"\\/bfnrt]", kDone), grammar.Literal("\\u", code)});

  const Id digit = grammar.Range('0', '9', kDone);
  const Id power = grammar.Repeat(digit, 1, 2, kDone);
  const Id exponent = grammar.Choice({kDone, Patterns({"[eE]", "[eE][+-]"}, power)});
  const Id fraction =
      grammar.Choice({exponent, grammar.One('.', grammar.Repeat(digit, 1, 20, exponent))});
  const Id magnitude = grammar.Choice(
      {grammar.One('0', kDone), grammar.Range('1', '9', grammar.Repeat(digit, 0, 29, kDone))});
  integer_ = grammar.Choice({magnitude, grammar.One('-', magnitude)});
  number_ = grammar.Call(integer_, fraction);

  value_ =
      grammar.Choice({number_, Patterns({"null", "true", "false"}, kDone), OtherKey({}, kDone)});
  const Id member = OtherKey({}, grammar.Literal(": ", value_));
  for (const auto& [open, item, close] :
       {std::tuple('[', value_, ']'), std::tuple('{', member, '}')}) {
    const Id end = grammar.One(close, kDone);
    grammar.Extend(value_, grammar.One(open, grammar.Choice({end, List(item, end)})));
  }
}

JsonSyntax::Id JsonSyntax::Patterns(std::initializer_list<std::string_view> patterns, Id next) {
  std::vector<Id> options;
  for (const std::string_view pattern : patterns)
    options.push_back(grammar_.Pattern(pattern, next));
  return grammar_.Choice(std::move(options));
}

JsonSyntax::Id JsonSyntax::List(Id rule, Id next) {
  return grammar_.Call(rule,
                       grammar_.Repeat(grammar_.Literal(", ", rule), 0, Grammar::kUnbounded, next));
}

JsonSyntax::Id JsonSyntax::OtherKey(std::span<const std::string_view> keys, Id next) {
  const Id free =
      grammar_.Repeat(escaped_character_, 0, Grammar::kUnbounded, grammar_.One('"', next));
  return grammar_.One('"', RestOfOtherKey(keys, 0, free, next));
}

// Until the key has diverged from all `keys` it uses no escapes, which could spell one of them.
JsonSyntax::Id JsonSyntax::RestOfOtherKey(std::span<const std::string_view> keys, size_t depth,
                                          Id free, Id next) {
  if (keys.empty()) return free;
  if (depth == kMaxComparedKeyBytes) return Grammar::kNever;
  const auto byte_of = [&](std::string_view key) {
    return depth < key.size() ? static_cast<uint8_t>(key[depth]) : -1;
  };
  std::vector<Id> options;
  if (std::ranges::min(keys, {}, byte_of).size() > depth)
    options.push_back(grammar_.One('"', next));
  if (byte_of(std::ranges::max(keys, {}, byte_of)) < 0x80)
    options.push_back(grammar_.Call(wide_character_, free));
  for (Symbol byte = ' ', unlisted = byte; byte <= 0x7F; ++byte) {
    std::vector<std::string_view> alike;
    std::ranges::copy_if(keys, std::back_inserter(alike),
                         [&](auto key) { return byte_of(key) == byte; });
    const bool plain = byte != '"' && byte != '\\' && byte != 0x7F;
    if (plain && alike.empty()) continue;
    if (unlisted < byte) options.push_back(grammar_.Range(unlisted, byte - 1, free));
    if (plain) options.push_back(grammar_.One(byte, RestOfOtherKey(alike, depth + 1, free, next)));
    unlisted = byte + 1;
  }
  return grammar_.Choice(std::move(options));
}

JsonSyntax::Id JsonSyntax::Date(Id next) {
  const auto days = [&](std::initializer_list<std::string_view> months,
                        std::initializer_list<std::string_view> last) {
    return Patterns(months,
                    grammar_.Choice({Patterns({"0[1-9]", "1[0-9]"}, next), Patterns(last, next)}));
  };
  const Id any_day =
      grammar_.Choice({days({"-0[13578]-", "-1[02]-"}, {"2[0-9]", "3[01]"}),
                       days({"-0[469]-", "-11-"}, {"2[0-9]", "30"}), days({"-02-"}, {"2[0-8]"})});
  const auto by_four = [&](Id then) {
    return Patterns({"0[48]", "[2468][048]", "[13579][26]"}, then);
  };
  const Id leap_day = grammar_.Literal("-02-29", next);
  return grammar_.Choice({Patterns({"[1-9][0-9][0-9][0-9]", "0[1-9][0-9][0-9]"}, any_day),
                          grammar_.Pattern("[0-9][0-9]", by_four(leap_day)),
                          by_four(grammar_.Literal("00", leap_day))});
}

JsonSyntax::Id JsonSyntax::Time(Id next) {
  const auto hour_and_minute = [&](Id then) {
    return Patterns({"[01][0-9]", "2[0-3]"}, grammar_.Pattern(":[0-5][0-9]", then));
  };
  const Id zone =
      grammar_.Choice({grammar_.One('Z', next), grammar_.Pattern("[+-]", hour_and_minute(next))});
  const Id fraction =
      grammar_.One('.', grammar_.Repeat(grammar_.Range('0', '9', kDone), 1, 9, zone));
  return hour_and_minute(grammar_.Pattern(":[0-5][0-9]", grammar_.Choice({zone, fraction})));
}

std::optional<JsonSyntax::Id> JsonSyntax::Format(std::string_view name, Id next) {
  if (name == "date") return Date(next);
  if (name == "time") return Time(next);
  if (name == "date-time") return Date(grammar_.One('T', Time(next)));
  if (name != "uuid") return std::nullopt;
  const Id digit = grammar_.Pattern("[0-9a-f]", kDone);
  for (const uint32_t digits : {12, 4, 4, 4})
    next = grammar_.One('-', grammar_.Repeat(digit, digits, digits, next));
  return grammar_.Repeat(digit, 8, 8, next);
}

}  // namespace sluice
