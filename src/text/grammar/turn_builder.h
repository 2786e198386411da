// What the grammars of all chat formats share. A format derives from TurnBuilder, and says how its
// reasoning, its response and a tool call are written. One object builds one grammar.
#pragma once

#include "base/error.h"
#include "text/chat/chat_request.h"
#include "text/grammar/schema_compiler.h"

namespace sluice {

class TurnBuilder {
 public:
  using Id = Grammar::Id;

  explicit TurnBuilder(const ReserveMemory& reserve) : reserve_(reserve), g_(reserve) {}
  virtual ~TurnBuilder() = default;

  virtual Id Reasoning(Id next) = 0;
  virtual Id Response(const ChatRequest& request, std::span<const Json* const> tools) = 0;

  std::shared_ptr<const Grammar> Finish(Id start) {
    if (!g_.Finish(start)) Fail(ErrorKind::kInput, "no answer fits the request's constraints.");
    return std::make_shared<const Grammar>(std::move(g_));
  }

  // A matcher has no state after its last symbol, so one follows that is never reached.
  Id End() { return g_.One(kEndSymbol, g_.One(kEndSymbol, Grammar::kReturn)); }
  Id Anything() {
    return g_.Repeat(g_.Range(0, kEndSymbol, Grammar::kReturn), 0, Grammar::kUnbounded, End());
  }

  Id Content(ResponseFormat format, const Json& schema, const std::string& path, Id next) {
    if (format == ResponseFormat::kText) return Text(next);
    const Types types = format == ResponseFormat::kJsonObject ? kObjectType : kAllTypes;
    const Schema root(schema, path, /*strict=*/true);
    const Id rule = schemas_.Value(root, {types}, Grammar::kReturn);
    if (!g_.Finish(rule)) root.Refuse("no value fits it");
    return g_.Call(rule, next);
  }

 protected:
  // Matches a call after its opening symbol, to the end of its rule.
  virtual Id Call(const std::string& name, const Schema& parameters) = 0;

  static bool AllowsCalls(const ChatRequest& request, std::span<const Json* const> tools) {
    return !tools.empty() && request.tool_choice != ToolChoice::kNone;
  }
  static bool AllowsSeveral(const ChatRequest& request) {
    return request.parallel_tool_calls && request.tool_choice != ToolChoice::kNamed;
  }

  Id Text(Id next) {
    return g_.Repeat(g_.Range(0, 0xFF, Grammar::kReturn), 0, Grammar::kUnbounded, next);
  }

  // Returns a rule that matches one call of any tool that the request allows, after its opening
  // symbol.
  Id AnyCall(const ChatRequest& request, std::span<const Json* const> tools) {
    std::vector<Id> calls;
    for (const Json* tool : tools) {
      const Json& function = (*tool)["function"];
      const std::string& name = function["name"].text();
      if (name.empty() || (request.tool_choice == ToolChoice::kNamed && name != request.named_tool))
        continue;
      const Schema parameters(function["parameters"],
                              fmt::format("tool {}: parameters", QuoteJson(name)),
                              function["strict"].is_true());
      calls.push_back(Call(name, parameters));
    }
    if (calls.empty() && request.ForcesCall()) {
      Fail(ErrorKind::kInput, "tool_choice asks for {}, but tools has no such function.",
           request.named_tool.empty() ? "a call" : QuoteJson(request.named_tool));
    }
    return g_.Choice(std::move(calls));
  }

  // Matches reasoning as ChatML has it, with an empty line after its closing marker.
  Id PaddedReasoning(Id next) { return Text(g_.One(kCloseSymbol, g_.Literal("\n\n", next))); }

  // Matches calls as ChatML has them, each on a new line, up to the end of the turn.
  Id CallsOnLines(const ChatRequest& request, std::span<const Json* const> tools) {
    if (!AllowsCalls(request, tools)) return Grammar::kNever;
    const Id call = g_.One(kOpenSymbol, AnyCall(request, tools));
    return g_.Call(call, AllowsSeveral(request)
                             ? g_.Repeat(g_.One('\n', call), 0, Grammar::kUnbounded, End())
                             : End());
  }

  // Matches the response of a format that has no markup around its content. `calls` ends the turn.
  Id ContentOrCalls(const ChatRequest& request, Id calls) {
    if (request.ForcesCall()) return calls;
    return g_.Choice({calls, Content(request.response_format, request.response_schema,
                                     request.response_schema_path, g_.Choice({End(), calls}))});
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

// Returns the builder for K3's nested tags, from kimi_k3_grammar.cc.
std::unique_ptr<TurnBuilder> MakeTagBuilder(const ReserveMemory& reserve);
// These return the builders of element_grammar.cc.
std::unique_ptr<TurnBuilder> MakeXmlBuilder(const ReserveMemory& reserve);
std::unique_ptr<TurnBuilder> MakeDsmlBuilder(const ReserveMemory& reserve);

}  // namespace sluice
