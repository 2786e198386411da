// The grammars of the formats that write each argument of a call as an element, with strings
// unquoted. text/chat/calls/xml_calls.h and dsml_calls.h describe their markup.
#include "text/chat/calls/dsml_calls.h"
#include "text/chat/calls/xml_calls.h"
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
  // Returns a rule for an argument's element. `key` is the rule for its key, and the parser will
  // read its value as one of `types`.
  virtual Id Argument(SchemaCompiler& compiler, Id key, ValueSet* values, Types types) = 0;

  void CheckToolName(const std::string& name) const {
    if (name.find_first_of(name_ends_) == name.npos) return;
    Fail(ErrorKind::kInput,
         "this model's chat format cannot call the tool {}: a name may have none of the "
         "characters {}.",
         QuoteJson(name), QuoteJson(name_ends_));
  }

  // Matches all of a call's arguments. `types` are those that the parser will go by.
  Id Arguments(const SchemaSource& parameters, const ParameterTypes& types, Id next) {
    if (parameters.json.members().empty()) return next;
    const auto build = [&](SchemaCompiler& compiler) {
      const std::vector<const ValueShape*> objects = ObjectShapes(compiler.normalizer());
      // If the parser knows keys that the grammar has given up, only bare text suits them all.
      if (TakesUnnamedArguments(objects))
        return UnnamedArguments(compiler, *objects[0],
                                types.named.empty() ? types.others : kStringType);
      const auto argument = [&](const ValueShape::Property& property) {
        if (property.key.find_first_of(name_ends_) != property.key.npos) {
          parameters.Refuse(fmt::format("in this model's chat format, the key {} cannot be written",
                                        QuoteJson(property.key)));
        }
        return Argument(compiler, g_.Literal(property.key, Grammar::kReturn), property.values,
                        types.Of(property.key));
      };
      std::vector<Id> options;
      for (const ValueShape* object : objects) {
        if (object->literals) {
          parameters.Refuse(
              "in this model's chat format, const or enum is supported for an argument but not for "
              "all of them");
        }
        options.push_back(NamedArguments(compiler, *object, argument));
      }
      return g_.Choice(std::move(options));
    };
    return Compile(parameters, build, next);
  }

 private:
  // Returns a rule for arguments whose keys the model chooses.
  Id UnnamedArguments(SchemaCompiler& compiler, const ValueShape& object, Types types) {
    SchemaDocument& document = compiler.document();
    ListRules::List list = {.count = object.property_count};
    if (list.count.min > 1) {
      document.CannotEnforce(document.root(), "minProperties",
                             "in this model's chat format, a key may repeat");
    }
    const Automaton writable =
        CompilePattern(fmt::format("^[^{}]+$", name_ends_), Reading::kNarrow, document.budget());
    for (const KeyClass& each : KeyClassesOf(object, compiler.normalizer())) {
      const Automaton keys =
          each.keys == nullptr ? writable : each.keys->Intersection(writable, document.budget());
      const Id key =
          compiler.texts().Text(keys, each.max_length, /*escaped=*/false, Grammar::kReturn);
      list.further.push_back({Argument(compiler, key, each.values, types)});
    }
    return compiler.lists().Members({}, list);
  }

  std::string_view name_ends_;
};

class XmlBuilder final : public ElementBuilder {
 public:
  explicit XmlBuilder(const ReserveMemory& reserve) : ElementBuilder(reserve, kXmlTagEnds) {}

 private:
  Id Reasoning(Id next) override { return PaddedReasoning(next); }

  Id Response(const ChatRequest& request, std::span<const Json* const> tools) override {
    types_ = ToolTypesOf(request);
    return ContentOrCalls(request, CallsOnLines(request, tools));
  }

  Id Call(const std::string& name, const SchemaSource& parameters) override {
    CheckToolName(name);
    const Id end = g_.Literal("</function>\n", g_.One(kSeparatorSymbol, Grammar::kReturn));
    return g_.Literal(fmt::format("\n<function={}>\n", name),
                      Arguments(parameters, types_.tools.at(name), end));
  }

  Id Argument(SchemaCompiler& compiler, Id key, ValueSet* values, Types types) override {
    const Id end = g_.Literal(fmt::format("\n{}\n", kXmlValueEnd), Grammar::kReturn);
    const ValueForm form = {
        .types = types, .bare_strings = IsBareString(types), .closing_tag = kXmlValueEnd};
    return g_.Literal("<parameter=",
                      g_.Call(key, g_.Literal(">\n", compiler.Value(values, form, end))));
  }

  ToolTypes types_;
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

  Id Call(const std::string& name, const SchemaSource& parameters) override {
    CheckToolName(name);
    // The encoder leaves an empty line in a call without arguments, so the model may do so too.
    const Id close = Tag("</", "invoke>\n", Grammar::kReturn);
    const Id end = g_.Choice({close, g_.One('\n', close)});
    return g_.Literal(fmt::format("invoke name=\"{}\">\n", name), Arguments(parameters, {}, end));
  }

  Id Argument(SchemaCompiler& compiler, Id key, ValueSet* values, Types /*types*/) override {
    const Id end = Tag("</", "parameter>\n", Grammar::kReturn);
    const Id string = compiler.Value(values, {kStringType, /*bare_strings=*/true}, end);
    const Id other = compiler.Value(values, {kAllTypes - kStringType}, end);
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
