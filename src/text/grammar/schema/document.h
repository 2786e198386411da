// A whole JSON Schema: its subschemas, its compiled patterns, and what of it cannot be enforced.
// docs/schemas.md lists the keywords. One thread at a time may use it.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/refusal.h"
#include "text/grammar/budget.h"
#include "text/grammar/regex/pattern.h"
#include "text/grammar/schema/schema.h"

namespace sluice {

// A schema as a request gives it.
struct SchemaSource {
  const Json& json;
  std::string name;  // What errors call the schema.
  bool strict;       // Whether what cannot be enforced is refused, or else listed.
  // What the paths in that list begin with.
  std::string list_prefix;
  // Whether to read only the value's type, its keys, their types, and which of them are required.
  bool outline = false;

  [[noreturn]] void Refuse(std::string_view reason) const {
    throw Refusal(fmt::format("{}: {}.", name, reason),
                  "a schema allows no value, or none that the chat format can write.");
  }
};

class SchemaDocument {
 public:
  // Reads all subschemas that the top one leads to. `source` and `budget` must outlive it.
  SchemaDocument(const SchemaSource& source, Budget& budget);
  SchemaDocument(const SchemaDocument&) = delete;
  SchemaDocument& operator=(const SchemaDocument&) = delete;

  const Schema& root() const { return schemas_.front(); }
  const SchemaSource& source() const { return source_; }
  Budget& budget() { return budget_; }
  Schema& Add(const Schema* parent, std::string step);

  // Throws kInput if the document is strict, and otherwise lists the keyword as unenforced. An
  // empty keyword stands for the whole subschema.
  void CannotEnforce(const Schema& schema, std::string_view keyword, std::string_view reason);
  const std::vector<std::string>& unenforced() const { return unenforced_; }

  // Returns the result of `make`, which the document then owns.
  template <typename Make>
  const Automaton* Keep(const Make& make) {
    Automaton made;
    {
      const Budget::Scope intermediates(budget_);
      made = make();
    }
    budget_.Take(sizeof(made) + made.bytes());
    return &automata_.emplace_back(std::move(made));
  }
  // The same, but if `make` fails for its input, it calls CannotEnforce and returns null.
  template <typename Make>
  const Automaton* TryAutomaton(const Schema& schema, std::string_view keyword, const Make& make) {
    try {
      return Keep(make);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInput) throw;
      CannotEnforce(schema, keyword, error.what());
      return nullptr;
    }
  }
  // Compiles each pattern once, and fails as TryAutomaton does.
  const Automaton* Pattern(const Schema& schema, std::string_view keyword, std::string_view pattern,
                           Reading reading);

 private:
  const SchemaSource& source_;
  Budget& budget_;
  std::deque<Schema> schemas_;
  std::deque<Automaton> automata_;
  std::map<std::pair<std::string_view, Reading>, const Automaton*> patterns_;
  std::vector<std::string> unenforced_;
};

}  // namespace sluice
