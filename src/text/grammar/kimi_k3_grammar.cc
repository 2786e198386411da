// The grammar of a turn in K3's chat format, whose markup text/chat/kimi_k3/markup.h describes.
#include <algorithm>

#include "text/chat/kimi_k3/markup.h"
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
    return g_.Choice({only_calls, Content(request.response_format, request.response_schema,
                                          request.response_schema_path, after)});
  }

  Id Open(std::string_view header, Id next) {
    return g_.One(kOpenSymbol, g_.Literal(header, g_.One(kSeparatorSymbol, next)));
  }
  Id Close(std::string_view name, Id next) {
    return g_.One(kCloseSymbol, g_.Literal(name, g_.One(kSeparatorSymbol, next)));
  }

  Id Call(const std::string& name, const Schema& parameters) override {
    const Id digit = g_.Range('0', '9', Grammar::kReturn), end = Close("call", Grammar::kReturn);
    const Id body = g_.One('"', g_.One(kSeparatorSymbol, CallArguments(parameters, end)));
    return g_.Literal(fmt::format(R"(call tool="{}" index=")", EscapeAttribute(name)),
                      g_.Repeat(digit, 1, 3, body));
  }

  // A tool that is not strict is never refused for its schema: at worst it takes any object.
  Id CallArguments(const Schema& parameters, Id next) {
    try {
      TagBuilder scratch([this](size_t bytes) {
        if (reserve_) reserve_(g_.compiling_bytes() + bytes);
      });
      if (!scratch.g_.Finish(scratch.Arguments(parameters, Grammar::kReturn)))
        parameters.Refuse("no value fits it");
    } catch (const Error& error) {
      if (parameters.strict() || error.kind() == ErrorKind::kMemory) throw;
      return ArgumentsAsJson(Schema(anything_, "", false), next);
    }
    return Arguments(parameters, next);
  }

  Id ArgumentsAsJson(const Schema& parameters, Id next) {
    return Open(R"(json type="object")",
                ArgumentValue(parameters, {kObjectType}, Close("json", next)));
  }

  // Matches a call's argument tags. The required ones come in order. So do the optional ones of a
  // strict tool; those of any other tool may come anywhere.
  Id Arguments(const Schema& parameters, Id next) {
    parameters.Check();
    if (parameters.value().members().empty()) return next;
    if (!parameters.leading_keyword().empty() || parameters.open_ended())
      return ArgumentsAsJson(parameters, next);
    const std::vector<Schema::Property> properties = parameters.Properties();
    const Id optional = g_.Choice({});
    const auto optionals = std::ranges::count(properties, false, &Schema::Property::required);
    const auto some_optional = [&](Id after) {
      return optionals == 0 ? after : g_.Repeat(optional, 0, optionals, after);
    };
    next = some_optional(next);
    for (auto each = properties.rbegin(); each != properties.rend(); ++each) {
      if (each->required) {
        next = some_optional(Argument(*each, next));
      } else if (parameters.strict()) {
        next = g_.Choice({Argument(*each, next), next});
      } else {
        g_.Extend(optional, Argument(*each, Grammar::kReturn));
      }
    }
    return next;
  }

  Id Argument(const Schema::Property& property, Id next) {
    static constexpr std::pair<std::string_view, Types> kNames[] = {
        {"string", kStringType}, {"number", kNumberTypes}, {"boolean", kBooleanType},
        {"null", kNullType},     {"array", kArrayType},    {"object", kObjectType}};
    const Id end = Close("argument", next);
    std::vector<Id> types;
    for (const auto& [name, type] : kNames) {
      const Id value = ArgumentValue(property.schema, {type, /*bare_strings=*/true}, end);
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
