// Adds to a grammar the texts that one JSON Schema allows. Where the schema leaves much open, the
// grammar allows less, but never a text that would not validate. Faults throw kInput, after which
// the compiler and the nodes that it added must be discarded.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "text/grammar/json_syntax.h"
#include "text/grammar/list_rules.h"
#include "text/grammar/schema/normalizer.h"
#include "text/grammar/text_rules.h"

namespace sluice {

// How a value is written.
struct ValueForm {
  Types types = kAllTypes;
  // Whether a string has no quotes and no escapes, as in a tool's argument tag.
  bool bare_strings = false;
  // The text that ends such a string and so cannot be in it, if no special token does that. All
  // bare strings of one grammar have the same. It has no characters that are special in a pattern.
  std::string_view closing_tag;
  // Whether the value is compared with others, and so is spelled as distinct_values.h asks.
  bool compared = false;
};

class SchemaCompiler {
 public:
  using Id = Grammar::Id;

  // All arguments must outlive the compiler.
  SchemaCompiler(Grammar& grammar, const JsonSyntax& syntax, const SchemaSource& source,
                 Budget& budget);

  SchemaDocument& document() { return document_; }
  Normalizer& normalizer() { return normalizer_; }
  TextRules& texts() { return texts_; }
  ListRules& lists() { return lists_; }

  // Matches those of `values` that have one of the types of `form`.
  Id Value(ValueSet* values, const ValueForm& form, Id next);
  // Completes the rules that Value has promised. Returns whether any text matches `rule`.
  bool Finish(Id rule);

 private:
  struct Promise {
    ValueSet* values;
    ValueForm form;
    Id rule;
  };

  // Each of these returns a rule.
  Id Rule(ValueSet* values, const ValueForm& form);
  Id Shapes(const std::vector<ValueShape>& shapes, const ValueForm& form);
  Id Number(const ValueShape& shape, Types types, bool compared);
  Id Magnitudes(const ValueShape& shape, const NumberRange& range, Types types);
  Id String(const ValueShape& shape, const ValueForm& form);
  Id Array(const ValueShape& shape, bool compared);
  Id Object(const ValueShape& shape, bool compared);
  // Matches the characters of a string. A null `strings` stands for all, and only then may
  // `length` have a minimum.
  Id Characters(const Automaton* strings, CountRange length, const ValueForm& form, Id next);
  void KeepPromises();
  // Lets each rule for scalars that no text matches take any value of its type, and lists it.
  void RelaxEmptyLeaves();

  Grammar& grammar_;
  const JsonSyntax& syntax_;
  Budget& budget_;
  size_t first_node_;
  SchemaDocument document_;
  Normalizer normalizer_{document_};
  TextRules texts_{grammar_, budget_};
  ListRules lists_{grammar_, budget_};
  // Rules are made one after another from this list, so that deep schemas need no deep stack.
  std::vector<Promise> promises_;
  size_t kept_promises_ = 0;
  std::map<std::tuple<const ValueSet*, Types, bool, bool>, Id> rules_;
  // Many schemas repeat a few ranges and patterns, which share their rules.
  std::map<std::string, Id> numbers_;
  std::map<std::tuple<const Automaton*, uint32_t, uint32_t, bool, bool>, Id> strings_;
  std::optional<Automaton> without_tag_;  // The strings that lack the closing tag.
};

}  // namespace sluice
