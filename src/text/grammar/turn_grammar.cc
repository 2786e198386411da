#include "text/grammar/turn_grammar.h"

#include "base/refusal.h"
#include "text/chat/calls/json_calls.h"
#include "text/grammar/turn_builder.h"

namespace sluice {
namespace {

// The grammar of ChatML and the formats like it, whose tool calls are JSON between two markers.
class RoleBuilder : public TurnBuilder {
 public:
  using TurnBuilder::TurnBuilder;

 protected:
  Id CallObject(const std::string& name, const SchemaSource& parameters, Id next) {
    const Id end = g_.One('}', next);
    return g_.Literal(fmt::format("{{\"name\": {}, \"arguments\": ", QuoteJson(name)),
                      parameters.json.members().empty() ? g_.Literal("{}", end)
                                                        : JsonValue(parameters, kObjectType, end));
  }

 private:
  Id Reasoning(Id next) override { return PaddedReasoning(next); }

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    return ContentOrCalls(request, CallsOnLines(request, tools));
  }

  Id Call(const std::string& name, const SchemaSource& parameters) override {
    const Id end = g_.One('\n', g_.One(kSeparatorSymbol, Grammar::kReturn));
    return g_.One('\n', CallObject(name, parameters, end));
  }
};

// The grammar of a turn whose tool calls are one JSON list, after a marker that the model may also
// spell out at the beginning of its turn.
class CallListBuilder final : public RoleBuilder {
  using RoleBuilder::RoleBuilder;

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    if (tools.empty()) return ContentOrCalls(request, Grammar::kNever);
    Id list = Grammar::kNever;
    if (AllowsCalls(request, tools)) {
      const Id call = AnyCall(request, tools), end = g_.One(']', End());
      list = g_.One('[', AllowsSeveral(request) ? syntax_.List(call, end) : g_.Call(call, end));
    }
    const Id marked = g_.One(kOpenSymbol, list), spelled = g_.Literal(kSpelledListOpening, list);
    if (request.ForcesCall() || request.response_format != ResponseFormat::kText)
      return g_.Choice({spelled, ContentOrCalls(request, marked)});
    return g_.Choice(
        {spelled, TextNotStartingWith(kSpelledListOpening, g_.Choice({End(), marked}))});
  }

  Id Call(const std::string& name, const SchemaSource& parameters) override {
    return CallObject(name, parameters, Grammar::kReturn);
  }

  Id TextNotStartingWith(std::string_view word, Id next) {
    const Id free = Text(next);
    Id rest = Grammar::kNever;
    for (auto each = word.rbegin(); each != word.rend(); ++each) {
      const auto byte = static_cast<uint8_t>(*each);
      rest = g_.Choice(
          {next, g_.One(byte, rest), g_.Range(0, byte - 1, free), g_.Range(byte + 1, 0xFF, free)});
    }
    return rest;
  }
};

std::unique_ptr<TurnBuilder> MakeBuilder(ChatFormat::Syntax syntax, const ReserveMemory& reserve) {
  switch (syntax) {
    case ChatFormat::Syntax::kTags:
      return MakeTagBuilder(reserve);
    case ChatFormat::Syntax::kXmlCalls:
      return MakeXmlBuilder(reserve);
    case ChatFormat::Syntax::kDsml:
      return MakeDsmlBuilder(reserve);
    case ChatFormat::Syntax::kCallList:
      return std::make_unique<CallListBuilder>(reserve);
    case ChatFormat::Syntax::kRoles:
      break;
  }
  return std::make_unique<RoleBuilder>(reserve);
}

}  // namespace

std::shared_ptr<const Grammar> TurnGrammar(const ChatRequest& request, ChatFormat::Syntax syntax,
                                           const ReserveMemory& reserve) {
  const std::vector<const Json*> tools = request.AllTools();
  if (tools.empty() && request.ForcesCall())
    RefuseInput("tool_choice asks for a call, but there are no tools.");
  const bool limits_response = request.LimitsResponse();
  const bool thinking = request.StartsInReasoning();
  if (!limits_response && !(thinking && request.thinking_budget)) return nullptr;
  if (request.prefill) {
    RefuseInput(
        "a partial message cannot be continued under response_format, tool_choice, strict tools "
        "or a thinking budget.");
  }
  const std::unique_ptr<TurnBuilder> builder = MakeBuilder(syntax, reserve);
  builder->CompileStrictContent(request);
  const Grammar::Id response =
      limits_response ? builder->Response(request, tools) : builder->Anything();
  return builder->Finish(thinking ? builder->Reasoning(response) : response);
}

std::shared_ptr<const Grammar> TextGrammar(ResponseFormat format, const Json& schema,
                                           const ReserveMemory& reserve, bool strict) {
  if (format == ResponseFormat::kText) return nullptr;
  RoleBuilder builder(reserve);
  return builder.Finish(
      builder.Content(format, {schema, kDefaultSchemaPath, strict}, builder.End()));
}

}  // namespace sluice
