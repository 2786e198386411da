#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "text/grammar/json_syntax.h"
#include "text/grammar/schema.h"

namespace sluice {

// Adds to a grammar the texts that a schema allows. Where the schema leaves much open it offers
// less, but never a text that would not validate. Throws kInput.
class SchemaCompiler {
 public:
  using Id = Grammar::Id;

  struct Form {
    Types types = kAllTypes;
    bool bare_strings = false;  // As a tool's argument has them: no quotes, and no escapes.
  };

  explicit SchemaCompiler(Grammar& grammar) : grammar_(grammar), syntax_(grammar) {}

  JsonSyntax& syntax() { return syntax_; }
  Id Value(const Schema& schema, Form form, Id next);
  // To go on after an error, which may have left some half made.
  void ForgetRules() { rules_.clear(); }

 private:
  Id Inner(const Schema& schema, Id next);
  Id Reference(const Schema& schema, Form form, Id next);
  Id Alternatives(const Schema& schema, std::string_view keyword, Form form, Id next);
  Id Literals(const Schema& schema, Form form, Id next);
  Id Typed(const Schema& schema, Form form, Id next);
  Id Number(const Schema& schema, bool whole_only, Id next);
  Id String(const Schema& schema, bool bare, Id next);
  Id Array(const Schema& schema, Id next);
  Id Object(const Schema& schema, Id next);
  void CheckNoLoop(const Schema& schema, std::vector<const Json*>& path);

  Grammar& grammar_;
  JsonSyntax syntax_;
  std::map<std::tuple<const Json*, Types, bool>, Id> rules_;  // Of what is referred to.
  std::set<const Json*> loop_checked_;
  size_t depth_ = 0;
};

}  // namespace sluice
