#include "text/grammar/json_syntax.h"

#include <tuple>
#include <vector>

namespace sluice {
namespace {

constexpr Grammar::Id kDone = Grammar::kReturn;

}  // namespace

JsonSyntax::JsonSyntax(Grammar& grammar) : grammar_(grammar) {
  // The well-formed sequences of the Unicode Standard's table 3-7.
  const Id wide = Patterns({"[\xC2-\xDF]", "\xE0[\xA0-\xBF]", "[\xE1-\xEC\xEE\xEF][\x80-\xBF]",
                            "\xED[\x80-\x9F]", "\xF0[\x90-\xBF][\x80-\xBF]",
                            "[\xF1-\xF3][\x80-\xBF][\x80-\xBF]", "\xF4[\x80-\x8F][\x80-\xBF]"},
                           grammar.Range(0x80, 0xBF, kDone));
  character_ = grammar.Choice({grammar.Range(0, 0x7F, kDone), wide});
  // Escapes exclude surrogates: a reader may refuse a lone one, and a pair counts as one character.
  const Id code = Patterns({"[0-9a-ce-fA-CE-F][0-9a-fA-F]", "[dD][0-7]"},
                           grammar.Pattern("[0-9a-fA-F][0-9a-fA-F]", kDone));
  escaped_character_ =
      grammar.Choice({grammar.Range(' ', '!', kDone), grammar.Range('#', '[', kDone),
                      grammar.Range(']', 0x7F, kDone), wide,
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

  value_ = grammar.Choice({number_, Patterns({"null", "true", "false"}, kDone), String(kDone)});
  const Id member = String(grammar.Literal(": ", value_));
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

JsonSyntax::Id JsonSyntax::String(Id next) {
  return grammar_.One(
      '"', grammar_.Repeat(escaped_character_, 0, Grammar::kUnbounded, grammar_.One('"', next)));
}

}  // namespace sluice
