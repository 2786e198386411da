#include "text/grammar/schema_compiler.h"

#include <algorithm>

#include "base/error.h"
#include "text/grammar/bare_string.h"
#include "text/grammar/number_range.h"

namespace sluice {
namespace {

constexpr size_t kMaxSchemaDepth = 200;
constexpr size_t kMaxExclusiveOptions = 100;

// Returns the tighter bound of the two keywords. `sign` is 1 for a lower bound, and -1 for an upper
// one.
std::optional<Bound> BoundOf(const Schema& schema, std::string_view inclusive,
                             std::string_view exclusive, int sign) {
  std::optional<Bound> tightest;
  for (const std::string_view keyword : {inclusive, exclusive}) {
    if (!schema.Has(keyword)) continue;
    const std::optional<Bound> bound =
        Bound::Of(schema.Expect(keyword, Json::Type::kNumber).text(), keyword == exclusive);
    if (!bound) schema.Refuse(fmt::format("{} is outside the range of a double", keyword));
    if (!tightest || sign * bound->Compare(*tightest) >= 0) tightest = bound;
  }
  return tightest;
}

}  // namespace

SchemaCompiler::Id SchemaCompiler::Value(const Schema& schema, Form form, Id next) {
  schema.Check();
  if (depth_ == kMaxSchemaDepth)
    schema.Refuse(fmt::format("schemas nest at most {} deep", kMaxSchemaDepth));
  const std::string_view keyword = schema.leading_keyword();
  if (keyword.empty() || schema.Has("type")) form.types &= schema.types();
  if (schema.allows_nothing() || form.types == 0) return Grammar::kNever;
  struct Level {
    size_t& depth;
    ~Level() { --depth; }
  } const level{++depth_};
  if (keyword.empty()) return Typed(schema, form, next);
  if (keyword == "$ref") return Reference(schema, form, next);
  return keyword.ends_with("Of") ? Alternatives(schema, keyword, form, next)
                                 : Literals(schema, form, next);
}

SchemaCompiler::Id SchemaCompiler::Inner(const Schema& schema, Id next) {
  if (schema.value().is_null() || schema.value().is_true())
    return grammar_.Call(syntax_.value(), next);
  return Value(schema, {}, next);
}

SchemaCompiler::Id SchemaCompiler::Reference(const Schema& schema, Form form, Id next) {
  std::vector<const Json*> path;
  CheckNoLoop(schema, path);
  const Schema target = schema.Referred();
  const auto [entry, added] = rules_.try_emplace({&target.value(), form.types, form.bare_strings});
  if (added) {
    entry->second = grammar_.Choice({});
    grammar_.Extend(entry->second, Value(target, form, Grammar::kReturn));
  }
  return grammar_.Call(entry->second, next);
}

// A schema may contain itself only within an array or an object.
void SchemaCompiler::CheckNoLoop(const Schema& schema, std::vector<const Json*>& path) {
  if (loop_checked_.contains(&schema.value())) return;
  if (path.size() == kMaxSchemaDepth || std::ranges::count(path, &schema.value()) != 0) {
    schema.Refuse("its $ref leads back to itself, or through too many others");
  }
  path.push_back(&schema.value());
  const std::string_view keyword = schema.leading_keyword();
  if (keyword == "$ref") CheckNoLoop(schema.Referred(), path);
  if (keyword.ends_with("Of")) {
    for (const Schema& option : schema.Items(keyword)) CheckNoLoop(option, path);
  }
  path.pop_back();
  loop_checked_.insert(&schema.value());
}

SchemaCompiler::Id SchemaCompiler::Alternatives(const Schema& schema, std::string_view keyword,
                                                Form form, Id next) {
  const std::vector<Schema> options = schema.Items(keyword);
  if (keyword == "allOf" && options.size() != 1)
    schema.Refuse("allOf is supported with one schema only");
  if (keyword == "oneOf" && schema.strict()) {
    if (options.size() > kMaxExclusiveOptions) {
      schema.Refuse(
          fmt::format("oneOf is supported with up to {} schemas. Use anyOf", kMaxExclusiveOptions));
    }
    for (size_t i = 0; i < options.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (options[i].Excludes(options[j]) || options[j].Excludes(options[i])) continue;
        schema.Refuse(
            "oneOf is supported only where its schemas differ in type, in value, or in the value "
            "of a required property. Use anyOf");
      }
    }
  }
  std::vector<Id> starts;
  starts.reserve(options.size());
  for (const Schema& option : options) starts.push_back(Value(option, form, next));
  return grammar_.Choice(std::move(starts));
}

SchemaCompiler::Id SchemaCompiler::Literals(const Schema& schema, Form form, Id next) {
  std::vector<std::string> texts;
  for (const Json* literal : schema.Literals()) {
    const Types type = TypeOf(*literal);
    const std::string text = PrintJson(*literal, JsonStyle::kSpaced);
    if (!IsJson(text)) schema.Refuse("a number in it is outside the range of a double");
    if ((type & form.types) == 0) continue;
    const bool bare = type == kStringType && form.bare_strings;
    if (bare && !form.closing_tag.empty() && literal->text().find(form.closing_tag) != text.npos)
      continue;
    texts.push_back(bare ? literal->text() : text);
  }
  return grammar_.Literals(std::move(texts), next);
}

SchemaCompiler::Id SchemaCompiler::Typed(const Schema& schema, Form form, Id next) {
  const Types types = form.types;
  std::vector<Id> starts;
  if (types & kNullType) starts.push_back(grammar_.Literal("null", next));
  if (types & kBooleanType)
    starts.insert(starts.end(), {grammar_.Literal("true", next), grammar_.Literal("false", next)});
  if (types & kNumberTypes) starts.push_back(Number(schema, (types & kFractionType) == 0, next));
  if (types & kStringType) starts.push_back(String(schema, form, next));
  if (types & kArrayType) starts.push_back(Array(schema, next));
  if (types & kObjectType) starts.push_back(Object(schema, next));
  return grammar_.Choice(std::move(starts));
}

SchemaCompiler::Id SchemaCompiler::Number(const Schema& schema, bool whole_only, Id next) {
  const std::optional<Bound> min = BoundOf(schema, "minimum", "exclusiveMinimum", 1);
  const std::optional<Bound> max = BoundOf(schema, "maximum", "exclusiveMaximum", -1);
  if (min || max) return NumberRange(grammar_, min, max, whole_only, next);
  return grammar_.Call(whole_only ? syntax_.integer() : syntax_.number(), next);
}

SchemaCompiler::Id SchemaCompiler::String(const Schema& schema, Form form, Id next) {
  const bool bare = form.bare_strings;
  const std::string_view quote = bare ? "" : "\"";
  const Id end = grammar_.Literal(quote, next);
  const std::optional<uint32_t> min = schema.Count("minLength"), max = schema.Count("maxLength");
  if (schema.Has("format")) {
    const std::string& name = schema.Expect("format", Json::Type::kString).text();
    const std::optional<Id> format = syntax_.Format(name, end);
    if (format && !min && !max) return grammar_.Literal(quote, *format);
    if (schema.strict()) {
      schema.Refuse(
          format
              ? "format is not supported beside minLength or maxLength"
              : fmt::format("the format {} is not supported, only date, time, date-time and uuid",
                            QuoteJson(name)));
    }
  }
  if (bare && !form.closing_tag.empty()) {
    return StringWithoutTag(grammar_, syntax_, form.closing_tag, min.value_or(0),
                            max.value_or(Grammar::kUnbounded), end);
  }
  const Id character = bare ? syntax_.character() : syntax_.escaped_character();
  return grammar_.Literal(
      quote, grammar_.Repeat(character, min.value_or(0), max.value_or(Grammar::kUnbounded), end));
}

SchemaCompiler::Id SchemaCompiler::Array(const Schema& schema, Id next) {
  const uint32_t min = schema.Count("minItems").value_or(0);
  const uint32_t max = schema.Count("maxItems").value_or(Grammar::kUnbounded);
  const Id further = Inner(schema["items"], Grammar::kReturn);
  std::vector<Id> first;  // The rules of the items that are not counted by a repetition.
  for (const Schema& item : schema.Items("prefixItems"))
    first.push_back(Inner(item, Grammar::kReturn));
  if (first.empty()) first.push_back(further);
  first.resize(std::min<size_t>(first.size(), max));

  const Id end = grammar_.One(']', next);
  const auto count = static_cast<uint32_t>(first.size());
  Id rest = grammar_.Repeat(grammar_.Literal(", ", further), min - std::min(min, count),
                            max == Grammar::kUnbounded ? max : max - count, end);
  for (size_t i = count; i-- > 0;) {
    rest = grammar_.Choice({i >= min ? end : Grammar::kNever,
                            grammar_.Literal(i > 0 ? ", " : "", grammar_.Call(first[i], rest))});
  }
  return grammar_.One('[', rest);
}

SchemaCompiler::Id SchemaCompiler::Object(const Schema& schema, Id next) {
  const std::vector<Schema::Property> properties = schema.Properties();
  // What may follow at each place: with no member before it, and with one.
  Id alone = grammar_.One('}', next), after = alone;
  const auto prepend = [&](Id members, bool required) {
    const Id with_comma = grammar_.Literal(", ", members);
    alone = required ? members : grammar_.Choice({members, alone});
    after = required ? with_comma : grammar_.Choice({with_comma, after});
  };
  if (schema.open_ended()) {
    std::vector<std::string_view> keys(properties.size());
    std::ranges::transform(properties, keys.begin(), &Schema::Property::key);
    const Id value =
        grammar_.Literal(": ", Inner(schema["additionalProperties"], Grammar::kReturn));
    prepend(syntax_.List(syntax_.OtherKey(keys, value), after), false);
  }
  for (auto each = properties.rbegin(); each != properties.rend(); ++each) {
    prepend(grammar_.Literal(QuoteJson(each->key) + ": ", Inner(each->schema, after)),
            each->required);
  }
  return grammar_.One('{', alone);
}

}  // namespace sluice
