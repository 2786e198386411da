#include "text/grammar/turn_builder.h"

#include <algorithm>
#include <vector>

namespace sluice {

TurnBuilder::TurnBuilder(const ReserveMemory& reserve)
    : budget_([this, reserve](size_t bytes) {
        if (reserve) reserve(g_.compiling_bytes() + bytes);
      }),
      outline_budget_(budget_),
      g_([this, reserve](size_t bytes) {
        if (reserve) reserve(bytes + budget_.bytes() + outline_budget_.bytes());
      }) {}

TurnBuilder::Id TurnBuilder::Content(ResponseFormat format, const SchemaSource& schema, Id next) {
  if (format == ResponseFormat::kText) return Text(next);
  return JsonValue(schema, format == ResponseFormat::kJsonObject ? kObjectType : kAllTypes, next);
}

TurnBuilder::Id TurnBuilder::AnyCall(const ChatRequest& request,
                                     std::span<const Json* const> tools) {
  std::vector<Id> calls;
  // Strict tools come first, so that the others cannot get them refused by spending the budget.
  std::vector<const Json*> ordered(tools.begin(), tools.end());
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const Json* tool) { return (*tool)["function"]["strict"].is_true(); });
  for (const Json* tool : ordered) {
    const Json& function = (*tool)["function"];
    const std::string& name = function["name"].text();
    if (name.empty() || !request.MayCall(name)) continue;
    calls.push_back(Call(name, {.json = function["parameters"],
                                .name = fmt::format("tool {}: parameters", QuoteJson(name)),
                                .strict = function["strict"].is_true(),
                                .list_prefix = "tools." + name}));
  }
  if (calls.empty() && request.ForcesCall()) {
    throw Refusal(
        fmt::format("tool_choice asks for {}, but tools has no such function.",
                    request.named_tool.empty() ? "a call" : QuoteJson(request.named_tool)),
        "tool_choice asks for a function that tools lacks.");
  }
  return g_.Choice(std::move(calls));
}

TurnBuilder::Id TurnBuilder::CompileWithin(Budget& budget, const SchemaSource& schema,
                                           const std::function<Id(SchemaCompiler&)>& build) {
  const Budget::Scope scope(budget);
  SchemaCompiler compiler(g_, syntax_, schema, budget);
  const Id rule = build(compiler);
  if (!compiler.Finish(rule)) {
    schema.Refuse(compiler.lists().lacks_values()
                      ? "no value fits it that is sure to have enough distinct entries for "
                        "uniqueItems or minProperties"
                      : "no value fits it");
  }
  for (const std::string& place : compiler.document().unenforced()) g_.AddUnenforced(place);
  return rule;
}

TurnBuilder::Id TurnBuilder::Compile(const SchemaSource& schema,
                                     const std::function<Id(SchemaCompiler&)>& build, Id next) {
  const size_t size = g_.size();
  try {
    return g_.Call(CompileWithin(budget_, schema, build), next);
  } catch (const Error& error) {
    if (schema.strict || error.kind() != ErrorKind::kInput) throw;
  }
  g_.Truncate(size);
  g_.AddUnenforced(schema.list_prefix.empty() ? "schema" : schema.list_prefix);
  SchemaSource outline = schema;
  outline.outline = true;
  try {
    return g_.Call(CompileWithin(outline_budget_, outline, build), next);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInput) throw;
  }
  g_.Truncate(size);
  // Both budgets may be spent, and a schema that allows anything needs very little.
  Budget small;
  const Json anything;
  return g_.Call(CompileWithin(small, {anything, schema.name, /*strict=*/false}, build), next);
}

TurnBuilder::Id TurnBuilder::JsonValue(const SchemaSource& schema, Types types, Id next) {
  const auto build = [&](SchemaCompiler& compiler) {
    return compiler.Value(compiler.normalizer().root(), {types}, Grammar::kReturn);
  };
  return Compile(schema, build, next);
}

TurnBuilder::Id TurnBuilder::NamedArguments(
    SchemaCompiler& compiler, const ValueShape& object,
    const std::function<Id(const ValueShape::Property&)>& argument) {
  std::vector<ListRules::Member> members;
  std::vector<Id> optional;
  for (const ValueShape::Property& property : object.properties) {
    if (property.values == compiler.normalizer().nothing() && !property.required) continue;
    members.push_back({argument(property), property.required});
    if (!property.required) optional.push_back(members.back().rule);
  }
  if (compiler.document().source().strict || object.CountsProperties() || optional.empty())
    return compiler.lists().Members(members, {.count = object.property_count});
  const Id any_optional = g_.Choice(optional);
  Id rule = g_.Repeat(any_optional, 0, optional.size(), Grammar::kReturn);
  for (size_t i = members.size(); i-- > 0;) {
    if (members[i].required)
      rule = g_.Repeat(any_optional, 0, optional.size(), g_.Call(members[i].rule, rule));
  }
  return rule;
}

}  // namespace sluice
