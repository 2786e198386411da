#include "text/grammar/turn_grammar.h"

#include <algorithm>

#include "base/error.h"
#include "text/chat/kimi_k3/markup.h"
#include "text/grammar/schema_compiler.h"

namespace sluice {
namespace {

// Builds one grammar. The Tagged methods are for Syntax::kTags, and the Role methods and JsonCall
// for Syntax::kRoles.
class TurnBuilder {
 public:
  using Id = Grammar::Id;

  explicit TurnBuilder(const ReserveMemory& reserve) : reserve_(reserve), g_(reserve) {}

  std::shared_ptr<const Grammar> Finish(Id start) {
    if (!g_.Finish(start)) Fail(ErrorKind::kInput, "no answer fits the request's constraints.");
    return std::make_shared<const Grammar>(std::move(g_));
  }

  // A matcher has no state after its last symbol, so one follows that is never reached.
  Id End() { return g_.One(kEndSymbol, g_.One(kEndSymbol, Grammar::kReturn)); }
  Id Anything() {
    return g_.Repeat(g_.Range(0, kEndSymbol, Grammar::kReturn), 0, Grammar::kUnbounded, End());
  }
  Id TaggedReasoning(Id next) { return Text(Close("think", Open("response", next))); }

  Id Content(ResponseFormat format, const Json& schema, const std::string& path, Id next) {
    if (format == ResponseFormat::kText) return Text(next);
    const Types types = format == ResponseFormat::kJsonObject ? kObjectType : kAllTypes;
    const Schema root(schema, path, /*strict=*/true);
    const Id rule = schemas_.Value(root, {types}, Grammar::kReturn);
    if (!g_.Finish(rule)) root.Refuse("no value fits it");
    return g_.Call(rule, next);
  }

  Id TaggedResponse(const ChatRequest& request, std::span<const Json* const> tools) {
    const Id end = Close("message", End());
    Id calls = Grammar::kNever;
    if (!tools.empty() && request.tool_choice != ToolChoice::kNone) {
      calls = Open("tools", g_.Repeat(AnyCall(request, tools, &TurnBuilder::TaggedCall), 1,
                                      AllowsSeveral(request) ? Grammar::kUnbounded : 1,
                                      Close("tools", end)));
    }
    const Id only_calls = Close("response", calls);
    if (request.ForcesCall()) return only_calls;
    const Id after = Close("response", g_.Choice({end, calls}));
    return g_.Choice({only_calls, Content(request.response_format, request.response_schema,
                                          request.response_schema_path, after)});
  }

  Id RoleReasoning(Id next) { return Text(g_.One(kCloseSymbol, g_.Literal("\n\n", next))); }

  Id RoleResponse(const ChatRequest& request, std::span<const Json* const> tools) {
    Id calls = Grammar::kNever;
    if (!tools.empty() && request.tool_choice != ToolChoice::kNone) {
      const Id call = AnyCall(request, tools, &TurnBuilder::JsonCall);
      calls = g_.Call(call, AllowsSeveral(request)
                                ? g_.Repeat(g_.One('\n', g_.Call(call, Grammar::kReturn)), 0,
                                            Grammar::kUnbounded, End())
                                : End());
    }
    if (request.ForcesCall()) return calls;
    return g_.Choice({calls, Content(request.response_format, request.response_schema,
                                     request.response_schema_path, g_.Choice({End(), calls}))});
  }

 private:
  using CallBuilder = Id (TurnBuilder::*)(const std::string& name, const Schema& parameters);

  static bool AllowsSeveral(const ChatRequest& request) {
    return request.parallel_tool_calls && request.tool_choice != ToolChoice::kNamed;
  }

  Id Text(Id next) {
    return g_.Repeat(g_.Range(0, 0xFF, Grammar::kReturn), 0, Grammar::kUnbounded, next);
  }
  Id Open(std::string_view header, Id next) {
    return g_.One(kOpenSymbol, g_.Literal(header, g_.One(kSeparatorSymbol, next)));
  }
  Id Close(std::string_view name, Id next) {
    return g_.One(kCloseSymbol, g_.Literal(name, g_.One(kSeparatorSymbol, next)));
  }

  // TaggedCall and JsonCall match a call after its opening symbol, to the end of its rule.
  Id TaggedCall(const std::string& name, const Schema& parameters) {
    const Id digit = g_.Range('0', '9', Grammar::kReturn), end = Close("call", Grammar::kReturn);
    const Id body = g_.One('"', g_.One(kSeparatorSymbol, CallArguments(parameters, end)));
    return g_.Literal(fmt::format(R"(call tool="{}" index=")", EscapeAttribute(name)),
                      g_.Repeat(digit, 1, 3, body));
  }

  Id JsonCall(const std::string& name, const Schema& parameters) {
    const Id end = g_.Literal("}\n", g_.One(kSeparatorSymbol, Grammar::kReturn));
    return g_.Literal(fmt::format("\n{{\"name\": {}, \"arguments\": ", QuoteJson(name)),
                      parameters.value().members().empty()
                          ? g_.Literal("{}", end)
                          : ArgumentValue(parameters, {kObjectType}, end));
  }

  // Returns a rule that matches one call of any tool that the request allows.
  Id AnyCall(const ChatRequest& request, std::span<const Json* const> tools, CallBuilder build) {
    std::vector<Id> calls;
    for (const Json* tool : tools) {
      const Json& function = (*tool)["function"];
      const std::string& name = function["name"].text();
      if (name.empty() || (request.tool_choice == ToolChoice::kNamed && name != request.named_tool))
        continue;
      const Schema parameters(function["parameters"],
                              fmt::format("tool {}: parameters", QuoteJson(name)),
                              function["strict"].is_true());
      calls.push_back((this->*build)(name, parameters));
    }
    if (calls.empty() && request.ForcesCall()) {
      Fail(ErrorKind::kInput, "tool_choice asks for {}, but tools has no such function.",
           request.named_tool.empty() ? "a call" : QuoteJson(request.named_tool));
    }
    return g_.One(kOpenSymbol, g_.Choice(std::move(calls)));
  }

  // A tool that is not strict is never refused for its schema: at worst it takes any object.
  Id CallArguments(const Schema& parameters, Id next) {
    try {
      TurnBuilder scratch([this](size_t bytes) {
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

  // Unless it is strict, a schema that cannot be enforced takes any value.
  Id ArgumentValue(const Schema& schema, SchemaCompiler::Form form, Id next) {
    try {
      return schemas_.Value(schema, form, next);
    } catch (const Error& error) {
      if (schema.strict() || error.kind() == ErrorKind::kMemory) throw;
      schemas_.ForgetRules();
      return schemas_.Value(Schema(anything_, "", false), form, next);
    }
  }

  ReserveMemory reserve_;
  Grammar g_;
  SchemaCompiler schemas_{g_};
  Json anything_;
};

}  // namespace

std::shared_ptr<const Grammar> TurnGrammar(const ChatRequest& request, ChatFormat::Syntax syntax,
                                           const ReserveMemory& reserve) {
  const std::vector<const Json*> tools = request.AllTools();
  if (tools.empty() && request.ForcesCall())
    Fail(ErrorKind::kInput, "tool_choice asks for a call, but there are no tools.");
  const bool limits_response = request.LimitsResponse();
  const bool thinking = request.StartsInReasoning();
  if (!limits_response && !(thinking && request.thinking_budget)) return nullptr;
  if (request.prefill) {
    Fail(ErrorKind::kInput,
         "a partial message cannot be continued under response_format, tool_choice, strict tools "
         "or a thinking budget.");
  }
  TurnBuilder builder(reserve);
  if (syntax == ChatFormat::Syntax::kRoles) {
    const Grammar::Id response =
        limits_response ? builder.RoleResponse(request, tools) : builder.Anything();
    return builder.Finish(thinking ? builder.RoleReasoning(response) : response);
  }
  const Grammar::Id response =
      limits_response ? builder.TaggedResponse(request, tools) : builder.Anything();
  return builder.Finish(thinking ? builder.TaggedReasoning(response) : response);
}

std::shared_ptr<const Grammar> TextGrammar(ResponseFormat format, const Json& schema,
                                           const ReserveMemory& reserve) {
  if (format == ResponseFormat::kText) return nullptr;
  TurnBuilder builder(reserve);
  return builder.Finish(builder.Content(format, schema, kDefaultSchemaPath, builder.End()));
}

}  // namespace sluice
