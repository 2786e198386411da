#include "text/grammar/parameter_types.h"

#include <map>
#include <set>
#include <utility>

#include "base/error.h"

namespace sluice {
namespace {

constexpr size_t kMaxChainedSchemas = 200;

// Returns the schemas that the leading keyword of `schema` refers to or chooses from.
std::vector<Schema> BranchesOf(const Schema& schema, size_t depth) {
  if (depth == kMaxChainedSchemas) schema.Refuse("its $ref leads through too many others");
  const std::string_view keyword = schema.leading_keyword();
  if (keyword == "$ref") return {schema.Referred()};
  return keyword.ends_with("Of") ? schema.Items(keyword) : std::vector<Schema>();
}

// Finds the types of the values that SchemaCompiler allows. It remembers each schema's, since
// references can lead to one schema in exponentially many ways.
class TypeFinder {
 public:
  // Returns all types for a faulty schema.
  Types Of(const Schema& schema, size_t depth = 0) {
    const auto [entry, added] = known_.try_emplace(&schema.value(), 0);
    if (!added) return entry->second;
    try {
      return entry->second = Find(schema, depth);
    } catch (const Error&) {
      return entry->second = kAllTypes;
    }
  }

 private:
  Types Find(const Schema& schema, size_t depth) {
    if (schema.allows_nothing()) return 0;
    const std::string_view keyword = schema.leading_keyword();
    if (keyword.empty()) return schema.types();
    Types listed = 0;
    for (const Schema& branch : BranchesOf(schema, depth)) listed |= Of(branch, depth + 1);
    if (keyword == "const" || keyword == "enum") {
      for (const Json* literal : schema.Literals()) listed |= TypeOf(*literal);
    }
    return listed & (schema.Has("type") ? schema.types() : kAllTypes);
  }

  std::map<const Json*, Types> known_;
};

void AddAlternatives(const Schema& schema, size_t depth, std::set<const Json*>& seen,
                     std::vector<Schema>& alternatives) {
  if (!seen.insert(&schema.value()).second || schema.allows_nothing()) return;
  const std::string_view keyword = schema.leading_keyword();
  if (keyword == "const" || keyword == "enum") {
    schema.Refuse(fmt::format(
        "in this model's chat format, {} is supported for an argument but not for all of them",
        keyword));
  }
  if (keyword.empty() && (schema.types() & kObjectType) != 0) alternatives.push_back(schema);
  for (const Schema& branch : BranchesOf(schema, depth))
    AddAlternatives(branch, depth + 1, seen, alternatives);
}

}  // namespace

std::vector<Schema> ObjectAlternatives(const Schema& parameters) {
  std::set<const Json*> seen;
  std::vector<Schema> alternatives;
  AddAlternatives(parameters, 0, seen, alternatives);
  return alternatives;
}

ParameterTypes ParameterTypesOf(const Json& parameters) {
  try {
    const std::vector<Schema> alternatives =
        ObjectAlternatives(Schema(parameters, "", /*strict=*/false));
    TypeFinder finder;
    ParameterTypes types;
    for (const Schema& object : alternatives) {
      for (const Schema::Property& property : object.Properties())
        types.named[std::string(property.key)] |= finder.Of(property.schema);
    }
    if (alternatives.size() == 1 && alternatives.front().open_ended())
      types.others = finder.Of(alternatives.front()["additionalProperties"]);
    return types;
  } catch (const Error&) {
    return {};
  }
}

ToolTypes ToolTypesOf(const ChatRequest& request) {
  ToolTypes types;
  for (const Json* tool : request.AllTools()) {
    const Json& function = (*tool)["function"];
    types.tools.emplace(function["name"].text(), ParameterTypesOf(function["parameters"]));
  }
  return types;
}

}  // namespace sluice
