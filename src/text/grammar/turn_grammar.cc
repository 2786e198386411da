#include "text/grammar/turn_grammar.h"

#include "text/grammar/turn_builder.h"

namespace sluice {
namespace {

// The grammar of ChatML and the formats like it, whose tool calls are JSON between two markers.
class RoleBuilder final : public TurnBuilder {
  using TurnBuilder::TurnBuilder;

  Id Reasoning(Id next) override { return Text(g_.One(kCloseSymbol, g_.Literal("\n\n", next))); }

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    Id calls = Grammar::kNever;
    if (!tools.empty() && request.tool_choice != ToolChoice::kNone) {
      const Id call = AnyCall(request, tools);
      calls = g_.Call(call, AllowsSeveral(request)
                                ? g_.Repeat(g_.One('\n', g_.Call(call, Grammar::kReturn)), 0,
                                            Grammar::kUnbounded, End())
                                : End());
    }
    if (request.ForcesCall()) return calls;
    return g_.Choice({calls, Content(request.response_format, request.response_schema,
                                     request.response_schema_path, g_.Choice({End(), calls}))});
  }

  Id Call(const std::string& name, const Schema& parameters) override {
    const Id end = g_.Literal("}\n", g_.One(kSeparatorSymbol, Grammar::kReturn));
    return g_.Literal(fmt::format("\n{{\"name\": {}, \"arguments\": ", QuoteJson(name)),
                      parameters.value().members().empty()
                          ? g_.Literal("{}", end)
                          : ArgumentValue(parameters, {kObjectType}, end));
  }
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
  const std::unique_ptr<TurnBuilder> builder = syntax == ChatFormat::Syntax::kRoles
                                                   ? std::make_unique<RoleBuilder>(reserve)
                                                   : MakeTagBuilder(reserve);
  const Grammar::Id response =
      limits_response ? builder->Response(request, tools) : builder->Anything();
  return builder->Finish(thinking ? builder->Reasoning(response) : response);
}

std::shared_ptr<const Grammar> TextGrammar(ResponseFormat format, const Json& schema,
                                           const ReserveMemory& reserve) {
  if (format == ResponseFormat::kText) return nullptr;
  RoleBuilder builder(reserve);
  return builder.Finish(builder.Content(format, schema, kDefaultSchemaPath, builder.End()));
}

}  // namespace sluice
