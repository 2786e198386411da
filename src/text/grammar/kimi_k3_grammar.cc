// The grammar of a turn in K3's chat format, whose markup text/chat/kimi_k3/markup.h describes.
#include "text/chat/kimi_k3/markup.h"
#include "text/grammar/parameter_types.h"
#include "text/grammar/turn_builder.h"

namespace sluice {
namespace {

class TagBuilder final : public TurnBuilder {
  using TurnBuilder::TurnBuilder;

  Id Reasoning(Id next) override { return Text(Close("think", Open("response", next))); }

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    const Id end = Close("message", End());
    Id calls = Grammar::kNever;
    if (AllowsCalls(request, tools)) {
      calls = Open("tools", g_.Repeat(g_.One(kOpenSymbol, AnyCall(request, tools)), 1,
                                      AllowsSeveral(request) ? Grammar::kUnbounded : 1,
                                      Close("tools", end)));
    }
    const Id only_calls = Close("response", calls);
    if (request.ForcesCall()) return only_calls;
    const Id after = Close("response", g_.Choice({end, calls}));
    return g_.Choice({only_calls, Content(request, after)});
  }

  Id Open(std::string_view header, Id next) {
    return g_.One(kOpenSymbol, g_.Literal(header, g_.One(kSeparatorSymbol, next)));
  }
  Id Close(std::string_view name, Id next) {
    return g_.One(kCloseSymbol, g_.Literal(name, g_.One(kSeparatorSymbol, next)));
  }

  Id Call(const std::string& name, const SchemaSource& parameters) override {
    const Id digit = g_.Range('0', '9', Grammar::kReturn), end = Close("call", Grammar::kReturn);
    const Id body = g_.One('"', g_.One(kSeparatorSymbol, CallArguments(parameters, end)));
    return g_.Literal(fmt::format(R"(call tool="{}" index=")", EscapeAttribute(name)),
                      g_.Repeat(digit, 1, 3, body));
  }

  Id CallArguments(const SchemaSource& parameters, Id next) {
    if (parameters.json.members().empty()) return next;
    return Compile(
        parameters, [&](SchemaCompiler& compiler) { return Arguments(compiler); }, next);
  }

  // Returns a rule for a tag for each argument or, if the keys are not known ahead, for one tag
  // with all of them as JSON.
  Id Arguments(SchemaCompiler& compiler) {
    const std::vector<const ValueShape*> objects = ObjectShapes(compiler.normalizer());
    if (objects.size() == 1 && !objects[0]->literals && !objects[0]->has_other_keys()) {
      return NamedArguments(compiler, *objects[0], [&](const ValueShape::Property& property) {
        return Argument(compiler, property);
      });
    }
    return Open(R"(json type="object")", compiler.Value(compiler.normalizer().root(), {kObjectType},
                                                        Close("json", Grammar::kReturn)));
  }

  Id Argument(SchemaCompiler& compiler, const ValueShape::Property& property) {
    static constexpr std::pair<std::string_view, Types> kNames[] = {
        {"string", kStringType}, {"number", kNumberTypes}, {"boolean", kBooleanType},
        {"null", kNullType},     {"array", kArrayType},    {"object", kObjectType}};
    const Id end = Close("argument", Grammar::kReturn);
    const Types possible = compiler.normalizer().TypesOf(property.values);
    std::vector<Id> types;
    for (const auto& [name, type] : kNames) {
      if ((type & possible) == 0) continue;
      const Id value = compiler.Value(property.values, {type, /*bare_strings=*/true}, end);
      types.push_back(g_.Literal(name, g_.One('"', g_.One(kSeparatorSymbol, value))));
    }
    const std::string header =
        fmt::format(R"(argument key="{}" type=")", EscapeAttribute(property.key));
    return g_.One(kOpenSymbol, g_.Literal(header, g_.Choice(std::move(types))));
  }
};

}  // namespace

std::unique_ptr<TurnBuilder> MakeTagBuilder(const ReserveMemory& reserve) {
  return std::make_unique<TagBuilder>(reserve);
}

}  // namespace sluice
