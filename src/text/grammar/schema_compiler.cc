#include "text/grammar/schema_compiler.h"

#include <algorithm>

#include "text/grammar/schema/key_classes.h"
#include "text/grammar/schema/number_automata.h"

namespace sluice {
namespace {

constexpr size_t kRuleEntryBytes = 224;
// A number with a fraction has so many digits at most, so that no reader rounds it onto a bound.
constexpr uint32_t kExactDigits = 15;
// The limit on the digits of a whole number, where no bound asks for more.
constexpr size_t kDefaultWholeDigits = 30;

void AddLiterals(const ValueShape& shape, const ValueForm& form, std::vector<std::string>& texts) {
  for (const Json* literal : *shape.literals) {
    const Types type = TypeOf(*literal);
    if ((type & form.types) == 0) continue;
    if (type != kStringType || !form.bare_strings) {
      // A zero with a sign would not compare equal to one without.
      const bool is_zero = form.compared && literal->number() == 0.0;
      texts.push_back(is_zero ? "0" : PrintJson(*literal, JsonStyle::kSpaced));
    } else if (form.closing_tag.empty() ||
               literal->text().find(form.closing_tag) == std::string::npos) {
      texts.push_back(literal->text());
    }
  }
}

}  // namespace

SchemaCompiler::SchemaCompiler(Grammar& grammar, const JsonSyntax& syntax,
                               const SchemaSource& source, Budget& budget)
    : grammar_(grammar),
      syntax_(syntax),
      budget_(budget),
      first_node_(grammar.size()),
      document_(source, budget) {}

SchemaCompiler::Id SchemaCompiler::Value(ValueSet* values, const ValueForm& form, Id next) {
  return grammar_.Call(Rule(values, form), next);
}

SchemaCompiler::Id SchemaCompiler::Rule(ValueSet* values, const ValueForm& form) {
  if (values == normalizer_.nothing()) return Grammar::kNever;
  if (values == normalizer_.anything() && form.types == kAllTypes && !form.bare_strings &&
      !form.compared)
    return syntax_.value();
  const auto [entry, added] =
      rules_.try_emplace({values, form.types, form.bare_strings, form.compared});
  if (added) {
    budget_.Take(kRuleEntryBytes);
    promises_.push_back({values, form, entry->second = grammar_.Choice({})});
  }
  return entry->second;
}

void SchemaCompiler::KeepPromises() {
  while (kept_promises_ < promises_.size()) {
    const Promise promise = promises_[kept_promises_++];
    grammar_.Extend(promise.rule, Shapes(normalizer_.Shapes(promise.values), promise.form));
  }
  lists_.FindViable(first_node_);
}

void SchemaCompiler::RelaxEmptyLeaves() {
  // Rule adds to the promises, so this goes through a copy.
  for (Promise& promise : std::vector(promises_)) {
    const std::vector<const Schema*>& schemas = promise.values->schemas;
    const Types own = normalizer_.TypesOf(promise.values);
    if (grammar_.viable(promise.rule) || schemas.empty() || (own & (kArrayType | kObjectType)) != 0)
      continue;
    // The outline keeps more of the whole schema than its type.
    if (promise.values == normalizer_.root()) continue;
    // A rule may be empty only because its form has none of the types of its values.
    promise.form.types &= own != 0 ? own : schemas.front()->types;
    if (promise.form.types == 0) continue;
    document_.CannotEnforce(*schemas.front(), "", "no value fits it");
    grammar_.Extend(promise.rule, Rule(normalizer_.anything(), promise.form));
  }
}

bool SchemaCompiler::Finish(Id rule) {
  KeepPromises();
  if (!grammar_.viable(rule) && !document_.source().strict) {
    RelaxEmptyLeaves();
    KeepPromises();
  }
  return grammar_.viable(rule);
}

SchemaCompiler::Id SchemaCompiler::Shapes(const std::vector<ValueShape>& shapes,
                                          const ValueForm& form) {
  std::vector<std::string> literals;
  std::vector<Id> options;
  for (const ValueShape& shape : shapes) {
    budget_.Spend(1);
    if (shape.literals) {
      AddLiterals(shape, form, literals);
      continue;
    }
    const Types types = shape.types & form.types;
    if ((types & kNullType) != 0) literals.emplace_back("null");
    if ((types & kBooleanType) != 0) literals.insert(literals.end(), {"true", "false"});
    if ((types & kNumberTypes) != 0)
      options.push_back(Number(shape, types & kNumberTypes, form.compared));
    if ((types & kStringType) != 0) options.push_back(String(shape, form));
    if ((types & kArrayType) != 0) options.push_back(Array(shape, form.compared));
    if ((types & kObjectType) != 0) options.push_back(Object(shape, form.compared));
  }
  if (!literals.empty())
    options.push_back(grammar_.Literals(std::move(literals), Grammar::kReturn));
  return options.size() == 1 ? options[0] : grammar_.Choice(std::move(options));
}

SchemaCompiler::Id SchemaCompiler::Number(const ValueShape& shape, Types types, bool compared) {
  const std::optional<Bound>&min = shape.range.min, &max = shape.range.max;
  std::string key;
  for (const Schema* schema : shape.schemas) {
    if (schema->divisor)
      key += fmt::format("{}e{} ", schema->divisor->digits, schema->divisor->exponent);
  }
  if (key.empty() && !min && !max && !compared && types != kFractionType)
    return types == kIntegerType ? syntax_.integer() : syntax_.number();
  for (const std::optional<Bound>& bound : {min, max})
    key += bound ? fmt::format("{} {} ", bound->Text(), bound->exclusive) : "none ";
  const auto [entry, added] = numbers_.try_emplace(key + std::to_string(types));
  if (!added) return entry->second;
  budget_.Take(kRuleEntryBytes + key.size());

  std::vector<Id> signs;
  if (!max || !max->negative)
    signs.push_back(Magnitudes(shape, {min && !min->negative ? min : std::nullopt, max}, types));
  if (!min || min->negative) {
    const Bound smallest = max && max->negative ? *max : Bound{.whole = "0", .exclusive = true};
    signs.push_back(grammar_.One('-', Magnitudes(shape, {smallest, min}, types)));
  }
  return entry->second = grammar_.Choice(std::move(signs));
}

SchemaCompiler::Id SchemaCompiler::Magnitudes(const ValueShape& shape, const NumberRange& range,
                                              Types types) {
  const auto of_form = [&](Digits digits, uint32_t max_length) {
    // A maximum with more digits than the number may have would only cost states.
    NumberRange within = range;
    if (within.max && within.max->whole.size() > max_length) within.max.reset();
    const Automaton* numbers =
        document_.TryAutomaton(normalizer_.OwnerOf(shape), shape.range.min ? "minimum" : "maximum",
                               [&] { return MagnitudesIn(within, digits, budget_); });
    if (numbers == nullptr) {
      Budget small;
      return texts_.Text(MagnitudesIn({}, digits, small), max_length, false, Grammar::kReturn);
    }
    for (const Schema* schema : shape.schemas) {
      if (!schema->divisor) continue;
      const Automaton* multiples = document_.TryAutomaton(*schema, "multipleOf", [&] {
        return numbers->Intersection(MultiplesOf(*schema->divisor, budget_), budget_);
      });
      if (multiples != nullptr) numbers = multiples;
    }
    return texts_.Text(*numbers, max_length, /*escaped=*/false, Grammar::kReturn);
  };
  const size_t whole_digits =
      std::max(kDefaultWholeDigits, range.min ? range.min->whole.size() + 1 : 0);
  const Id whole =
      (types & kIntegerType) != 0 ? of_form(Digits::kWhole, whole_digits) : Grammar::kNever;
  if (types == kIntegerType) return whole;
  const Digits fraction = types == kFractionType ? Digits::kNonzeroFraction : Digits::kFraction;
  return grammar_.Choice({whole, of_form(fraction, kExactDigits + 1)});
}

SchemaCompiler::Id SchemaCompiler::Characters(const Automaton* strings, CountRange length,
                                              const ValueForm& form, Id next) {
  if (strings != nullptr) return texts_.Text(*strings, length.max, !form.bare_strings, next);
  const Id character = form.bare_strings ? syntax_.character()
                       : form.compared   ? texts_.Character({{0, kMaxCodePoint}}, /*escaped=*/true)
                                         : syntax_.escaped_character();
  return grammar_.Repeat(character, length.min, length.max, next);
}

SchemaCompiler::Id SchemaCompiler::String(const ValueShape& shape, const ValueForm& form) {
  const Automaton* strings = normalizer_.Strings(shape);
  const CountRange length = shape.length;
  const auto [entry, added] =
      strings_.try_emplace({strings, length.min, length.max, form.bare_strings, form.compared});
  if (!added) return entry->second;
  budget_.Take(kRuleEntryBytes);
  const auto narrow = [&](std::string_view keyword, const auto& make) {
    const Automaton* both = document_.TryAutomaton(normalizer_.OwnerOf(shape), keyword, make);
    if (both != nullptr) strings = both;
    return both != nullptr;
  };
  if (form.bare_strings && !form.closing_tag.empty()) {
    if (!without_tag_) {
      // The call must parse whatever else is enforced, so this has a budget of its own.
      Budget small;
      without_tag_ =
          CompilePattern(fmt::format("^(?![^]*{})", form.closing_tag), Reading::kNarrow, small);
    }
    const auto intersect = [&] { return strings->Intersection(*without_tag_, budget_); };
    if (strings == nullptr || !narrow("pattern", intersect)) strings = &*without_tag_;
  }
  if (strings != nullptr && !strings->empty() && strings->states()[0].distance < length.min) {
    narrow("minLength",
           [&] { return strings->Intersection(Automaton::AtLeast(length.min, budget_), budget_); });
  }
  const std::string_view quote = form.bare_strings ? "" : "\"";
  return entry->second = grammar_.Literal(
             quote, Characters(strings, length, form, grammar_.Literal(quote, Grammar::kReturn)));
}

SchemaCompiler::Id SchemaCompiler::Array(const ValueShape& shape, bool compared) {
  const bool distinct = shape.unique_items && shape.item_count.max > 1;
  const ValueForm form = {.compared = compared || distinct};
  const auto rivals = [&](size_t index) {
    uint32_t count = 0;
    for (size_t i = 0; distinct && index < shape.item_count.min && i < index; ++i)
      count += normalizer_.MayOverlap(shape.Item(i), shape.Item(index)) ? 1 : 0;
    return count;
  };
  std::vector<ListRules::Item> prefix;
  prefix.reserve(shape.prefix_items.size());
  for (ValueSet* item : shape.prefix_items)
    prefix.push_back({Rule(item, form), rivals(prefix.size())});
  const Id items = lists_.Items(prefix, rivals(prefix.size()),
                                {.count = shape.item_count,
                                 .further = {{Rule(shape.items, form)}},
                                 .distinct = distinct,
                                 .separator = ", ",
                                 .end = grammar_.One(']', Grammar::kReturn)});
  return grammar_.One('[', distinct ? grammar_.Call(items, Grammar::kReturn) : items);
}

SchemaCompiler::Id SchemaCompiler::Object(const ValueShape& shape, bool compared) {
  const ValueForm form = {.compared = compared};
  std::vector<ListRules::Member> members;
  members.reserve(shape.properties.size());
  for (const ValueShape::Property& each : shape.properties) {
    budget_.Spend(1);
    members.push_back(
        {grammar_.Literal(QuoteJson(each.key) + ": ", Rule(each.values, form)), each.required});
  }
  // A key that repeats is harmless, unless it would make up a minimum or hide an equal object.
  ListRules::List list = {
      .count = shape.property_count,
      .distinct = compared || shape.property_count.min > shape.RequiredCount() + 1,
      .separator = ", ",
      .end = grammar_.One('}', Grammar::kReturn)};
  for (const KeyClass& each : KeyClassesOf(shape, normalizer_)) {
    const Id key = Characters(each.keys, {.max = each.max_length}, {.compared = list.distinct},
                              grammar_.One('"', Grammar::kReturn));
    list.further.push_back(
        {grammar_.One('"', key), grammar_.Literal(": ", Rule(each.values, form))});
  }
  const Id rule = lists_.Members(members, list);
  return grammar_.One('{', list.distinct ? grammar_.Call(rule, Grammar::kReturn) : rule);
}

}  // namespace sluice
