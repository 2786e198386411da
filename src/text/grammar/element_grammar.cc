// The grammars of the formats that write each argument of a call as an element, with strings
// unquoted. text/chat/calls/xml_calls.h and dsml_calls.h describe their markup.
#include <algorithm>

#include "text/chat/calls/dsml_calls.h"
#include "text/chat/calls/xml_calls.h"
#include "text/grammar/bare_string.h"
#include "text/grammar/parameter_types.h"
#include "text/grammar/turn_builder.h"

namespace sluice {
namespace {

class ElementBuilder : public TurnBuilder {
 public:
  // No name or key can contain one of `name_ends`.
  ElementBuilder(const ReserveMemory& reserve, std::string_view name_ends)
      : TurnBuilder(reserve), name_ends_(name_ends) {}

 protected:
  // Matches an argument's element. `key` is the rule for its key, and the parser will read its
  // value as one of `types`.
  virtual Id Argument(Id key, const Schema& schema, Types types, Id next) = 0;

  void CheckToolName(const std::string& name) const {
    if (name.find_first_of(name_ends_) == name.npos) return;
    Fail(ErrorKind::kInput,
         "this model's chat format cannot call the tool {}: a name may have none of the "
         "characters {}.",
         QuoteJson(name), QuoteJson(name_ends_));
  }

  // Matches all of a call's arguments. A tool that is not strict is never refused for its schema:
  // at worst it takes any arguments.
  Id Arguments(const Schema& parameters, Id next) {
    if (parameters.value().members().empty()) return next;
    const ParameterTypes types = ParameterTypesOf(parameters.value());
    try {
      CheckSchema(parameters);
      const std::vector<Schema> alternatives = ObjectAlternatives(parameters);
      std::vector<Id> options;
      options.reserve(alternatives.size());
      for (const Schema& object : alternatives) {
        const bool names_none = alternatives.size() == 1 && object.Properties().empty();
        options.push_back(names_none && object.open_ended()
                              ? AnyArguments(object["additionalProperties"], types.others)
                              : NamedArguments(object, types));
      }
      return g_.Call(g_.Choice(std::move(options)), next);
    } catch (const Error& error) {
      if (parameters.strict() || error.kind() == ErrorKind::kMemory) throw;
      schemas_.ForgetRules();
      return g_.Call(AnyArguments(Schema(anything_, "", false), kAllTypes), next);
    }
  }

 private:
  // Compiles `parameters` as JSON, only to refuse what the other formats refuse.
  void CheckSchema(const Schema& parameters) const {
    Grammar scratch([this](size_t bytes) {
      if (reserve_) reserve_(g_.compiling_bytes() + bytes);
    });
    Id object = Grammar::kReturn;
    try {
      object = SchemaCompiler(scratch).Value(parameters, {kObjectType}, Grammar::kReturn);
    } catch (const Error& error) {
      // Unless the tool is strict, a fault in one argument's schema frees only that argument.
      if (parameters.strict() || error.kind() == ErrorKind::kMemory) throw;
    }
    if (!scratch.Finish(object)) parameters.Refuse("no value fits it");
  }

  // Returns a rule for any number of arguments with any keys.
  Id AnyArguments(const Schema& schema, Types types) {
    const Id character = CharacterExcept(g_, schemas_.syntax(), name_ends_, Grammar::kReturn);
    const Id key = g_.Repeat(character, 1, Grammar::kUnbounded, Grammar::kReturn);
    return g_.Repeat(Argument(key, schema, types, Grammar::kReturn), 0, Grammar::kUnbounded,
                     Grammar::kReturn);
  }

  // Returns a rule for the arguments that `object` names. The required ones come in order. So do
  // the optional ones of a strict tool; those of any other tool may come anywhere.
  Id NamedArguments(const Schema& object, const ParameterTypes& types) {
    const std::vector<Schema::Property> properties = object.Properties();
    const auto argument = [&](const Schema::Property& property, Id next) {
      if (property.key.find_first_of(name_ends_) != property.key.npos) {
        object.Refuse(fmt::format("in this model's chat format, the key {} cannot be written",
                                  QuoteJson(property.key)));
      }
      return Argument(g_.Literal(property.key, Grammar::kReturn), property.schema,
                      types.Of(property.key), next);
    };
    const Id optional = g_.Choice({});
    const auto optionals = std::ranges::count(properties, false, &Schema::Property::required);
    const auto some_optional = [&](Id after) {
      return optionals == 0 ? after : g_.Repeat(optional, 0, optionals, after);
    };
    Id next = some_optional(Grammar::kReturn);
    for (auto each = properties.rbegin(); each != properties.rend(); ++each) {
      if (each->required) {
        next = some_optional(argument(*each, next));
      } else if (object.strict()) {
        next = g_.Choice({argument(*each, next), next});
      } else {
        g_.Extend(optional, argument(*each, Grammar::kReturn));
      }
    }
    return next;
  }

  std::string_view name_ends_;
};

class XmlBuilder final : public ElementBuilder {
 public:
  explicit XmlBuilder(const ReserveMemory& reserve) : ElementBuilder(reserve, kXmlTagEnds) {}

 private:
  Id Reasoning(Id next) override { return PaddedReasoning(next); }

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    return ContentOrCalls(request, CallsOnLines(request, tools));
  }

  Id Call(const std::string& name, const Schema& parameters) override {
    CheckToolName(name);
    const Id end = g_.Literal("</function>\n", g_.One(kSeparatorSymbol, Grammar::kReturn));
    return g_.Literal(fmt::format("\n<function={}>\n", name), Arguments(parameters, end));
  }

  Id Argument(Id key, const Schema& schema, Types types, Id next) override {
    const Id end = g_.Literal(fmt::format("\n{}\n", kXmlValueEnd), next);
    const SchemaCompiler::Form form = {.bare_strings = IsBareString(types),
                                       .closing_tag = kXmlValueEnd};
    return g_.Literal("<parameter=",
                      g_.Call(key, g_.Literal(">\n", ArgumentValue(schema, form, end))));
  }
};

class DsmlBuilder final : public ElementBuilder {
 public:
  explicit DsmlBuilder(const ReserveMemory& reserve)
      : ElementBuilder(reserve, kDsmlAttributeEnds) {}

 private:
  Id Reasoning(Id next) override { return Text(g_.One(kCloseSymbol, next)); }

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    if (!AllowsCalls(request, tools)) return ContentOrCalls(request, Grammar::kNever);
    const Id calls = g_.Repeat(Tag("<", "", AnyCall(request, tools)), 1,
                               AllowsSeveral(request) ? Grammar::kUnbounded : 1,
                               Tag("</", "tool_calls>", End()));
    return ContentOrCalls(request, Tag("\n\n<", "tool_calls>\n", calls));
  }

  // Matches the marker between two texts.
  Id Tag(std::string_view before, std::string_view after, Id next) {
    return g_.Literal(before, g_.One(kOpenSymbol, g_.Literal(after, next)));
  }

  Id Call(const std::string& name, const Schema& parameters) override {
    CheckToolName(name);
    // The encoder leaves an empty line in a call without arguments, so the model may do so too.
    const Id close = Tag("</", "invoke>\n", Grammar::kReturn);
    const Id end = g_.Choice({close, g_.One('\n', close)});
    return g_.Literal(fmt::format("invoke name=\"{}\">\n", name), Arguments(parameters, end));
  }

  Id Argument(Id key, const Schema& schema, Types /*types*/, Id next) override {
    const Id end = Tag("</", "parameter>\n", next);
    const Id string = ArgumentValue(schema, {kStringType, /*bare_strings=*/true}, end);
    const Id other = ArgumentValue(schema, {kAllTypes - kStringType}, end);
    const Id value = g_.Choice({g_.Literal("true\">", string), g_.Literal("false\">", other)});
    return Tag("<", "parameter name=\"", g_.Call(key, g_.Literal("\" string=\"", value)));
  }
};

}  // namespace

std::unique_ptr<TurnBuilder> MakeXmlBuilder(const ReserveMemory& reserve) {
  return std::make_unique<XmlBuilder>(reserve);
}

std::unique_ptr<TurnBuilder> MakeDsmlBuilder(const ReserveMemory& reserve) {
  return std::make_unique<DsmlBuilder>(reserve);
}

}  // namespace sluice
