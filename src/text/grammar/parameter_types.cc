#include "text/grammar/parameter_types.h"

#include <string>

namespace sluice {
namespace {

ParameterTypes ParameterTypesOf(const Json& parameters, Budget& budget) {
  try {
    const Budget::Scope scope(budget);
    const SchemaSource source = {parameters, "", /*strict=*/false};
    SchemaDocument document(source, budget);
    Normalizer normalizer(document);
    const std::vector<const ValueShape*> objects = ObjectShapes(normalizer);
    ParameterTypes types;
    for (const ValueShape* object : objects) {
      for (const ValueShape::Property& property : object->properties)
        types.named[std::string(property.key)] |= normalizer.TypesOf(property.values);
    }
    if (TakesUnnamedArguments(objects)) {
      types.others = 0;
      for (const KeyClass& each : KeyClassesOf(*objects[0], normalizer))
        types.others |= normalizer.TypesOf(each.values);
    }
    // Without strict, an argument that no value fits may still be written.
    for (auto& entry : types.named) entry.second = entry.second != 0 ? entry.second : kAllTypes;
    if (types.others == 0) types.others = kAllTypes;
    return types;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<const ValueShape*> ObjectShapes(Normalizer& normalizer) {
  std::vector<const ValueShape*> objects;
  for (const ValueShape& shape : normalizer.Shapes(normalizer.root())) {
    if ((shape.types & kObjectType) != 0) objects.push_back(&shape);
  }
  return objects;
}

bool TakesUnnamedArguments(const std::vector<const ValueShape*>& objects) {
  return objects.size() == 1 && objects[0]->properties.empty() && objects[0]->has_other_keys();
}

ToolTypes ToolTypesOf(const ChatRequest& request) {
  ToolTypes types;
  Budget budget;
  for (const Json* tool : request.AllTools()) {
    const Json& function = (*tool)["function"];
    types.tools.emplace(function["name"].text(), ParameterTypesOf(function["parameters"], budget));
  }
  return types;
}

}  // namespace sluice
