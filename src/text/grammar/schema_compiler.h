// Adds to a grammar the texts that a JSON Schema allows. Where the schema leaves much open, the
// grammar allows less, but never a text that would not validate. Faults throw kInput.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "text/grammar/json_syntax.h"
#include "text/grammar/schema.h"

namespace sluice {

class SchemaCompiler {
 public:
  using Id = Grammar::Id;

  struct Form {
    Types types = kAllTypes;
    // Whether a string has no quotes and no escapes, as in a tool's argument tag.
    bool bare_strings = false;
    // The text that ends such a string and so cannot be in it, if no special token does that. All
    // bare strings of one grammar have the same.
    std::string_view closing_tag;
  };

  explicit SchemaCompiler(Grammar& grammar) : grammar_(grammar), syntax_(grammar) {}

  JsonSyntax& syntax() { return syntax_; }
  // Matches the values of `schema` that have one of the types of `form`.
  Id Value(const Schema& schema, Form form, Id next);
  // Call this to go on after an error, which may have left some rules half made.
  void ForgetRules() { rules_.clear(); }

 private:
  Id Inner(const Schema& schema, Id next);
  Id Reference(const Schema& schema, Form form, Id next);
  Id Alternatives(const Schema& schema, std::string_view keyword, Form form, Id next);
  Id Literals(const Schema& schema, Form form, Id next);
  Id Typed(const Schema& schema, Form form, Id next);
  Id Number(const Schema& schema, bool whole_only, Id next);
  Id String(const Schema& schema, Form form, Id next);
  Id Array(const Schema& schema, Id next);
  Id Object(const Schema& schema, Id next);
  void CheckNoLoop(const Schema& schema, std::vector<const Json*>& path);

  Grammar& grammar_;
  JsonSyntax syntax_;
  // The rule for each target of a $ref, and each form.
  std::map<std::tuple<const Json*, Types, bool>, Id> rules_;
  std::set<const Json*> loop_checked_;
  size_t depth_ = 0;
};

}  // namespace sluice
