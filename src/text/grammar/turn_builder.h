// What the grammars of all chat formats share. A format derives from TurnBuilder, and says how its
// reasoning, its response and a tool call are written. One object builds one grammar.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/refusal.h"
#include "text/chat/chat_request.h"
#include "text/grammar/schema_compiler.h"

namespace sluice {

class TurnBuilder {
  // The grammar asks these for their size from the first node on, so they are declared first. The
  // outlines of schemas have their own, since a schema may have failed by spending the other.
  Budget budget_, outline_budget_;

 public:
  using Id = Grammar::Id;

  explicit TurnBuilder(const ReserveMemory& reserve);
  TurnBuilder(const TurnBuilder&) = delete;
  TurnBuilder& operator=(const TurnBuilder&) = delete;
  virtual ~TurnBuilder() = default;

  virtual Id Reasoning(Id next) = 0;
  virtual Id Response(const ChatRequest& request, std::span<const Json* const> tools) = 0;

  std::shared_ptr<const Grammar> Finish(Id start) {
    if (!g_.Finish(start)) RefuseInput("no answer fits the request's constraints.");
    return std::make_shared<const Grammar>(std::move(g_));
  }

  // A matcher has no state after its last symbol, so one follows that is never reached.
  Id End() { return g_.One(kEndSymbol, g_.One(kEndSymbol, Grammar::kReturn)); }
  Id Anything() {
    return g_.Repeat(g_.Range(0, kEndSymbol, Grammar::kReturn), 0, Grammar::kUnbounded, End());
  }

  Id Content(ResponseFormat format, const SchemaSource& schema, Id next);
  // Compiles a strict response schema ahead of the tools, which might otherwise spend its budget.
  void CompileStrictContent(const ChatRequest& request) {
    if (request.response_schema_strict && !request.ForcesCall() &&
        request.response_format != ResponseFormat::kText)
      content_ = Content(request, Grammar::kReturn);
  }
  Id Content(const ChatRequest& request, Id next) {
    if (content_) return g_.Call(*content_, next);
    return Content(
        request.response_format,
        {request.response_schema, request.response_schema_path, request.response_schema_strict},
        next);
  }

 protected:
  // Matches a call after its opening symbol, to the end of its rule.
  virtual Id Call(const std::string& name, const SchemaSource& parameters) = 0;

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
  Id AnyCall(const ChatRequest& request, std::span<const Json* const> tools);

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
    return g_.Choice({calls, Content(request, g_.Choice({End(), calls}))});
  }

  // Matches the rule that `build` makes with a compiler for `schema`. If that fails and the schema
  // is not strict, it is listed as unenforced, and `build` gets its outline or, failing that too, a
  // schema that allows anything.
  Id Compile(const SchemaSource& schema, const std::function<Id(SchemaCompiler&)>& build, Id next);
  // Matches the JSON values of `schema` that have one of `types`.
  Id JsonValue(const SchemaSource& schema, Types types, Id next);

  // Returns a rule for the arguments that `object` names, each as `argument` makes its rule. The
  // required ones come in order. So do the optional ones if the tool is strict or counts them;
  // otherwise they may come anywhere.
  Id NamedArguments(SchemaCompiler& compiler, const ValueShape& object,
                    const std::function<Id(const ValueShape::Property&)>& argument);

  Grammar g_;
  JsonSyntax syntax_{g_};

 private:
  Id CompileWithin(Budget& budget, const SchemaSource& schema,
                   const std::function<Id(SchemaCompiler&)>& build);

  std::optional<Id> content_;
};

// Returns the builder for K3's nested tags, from kimi_k3_grammar.cc.
std::unique_ptr<TurnBuilder> MakeTagBuilder(const ReserveMemory& reserve);
// These return the builders of element_grammar.cc.
std::unique_ptr<TurnBuilder> MakeXmlBuilder(const ReserveMemory& reserve);
std::unique_ptr<TurnBuilder> MakeDsmlBuilder(const ReserveMemory& reserve);

}  // namespace sluice
