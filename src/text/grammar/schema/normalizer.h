// Brings schemas into a form that a grammar can follow: a list of alternatives, called shapes, in
// which $ref and allOf are merged, anyOf is multiplied out, and what oneOf and `not` exclude is
// taken away. The schemas of items and properties are normalised only when they are asked for, so
// they may be recursive. One thread at a time may use it.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/schema/subtraction.h"
#include "text/grammar/schema/validator.h"

namespace sluice {

class Normalizer {
 public:
  // The most shapes that combining two lists of alternatives may give.
  static constexpr size_t kMaxShapes = 256;

  // `document` must outlive this. All methods throw kInput past the budget, and call CannotEnforce.
  explicit Normalizer(SchemaDocument& document);

  SchemaDocument& document() { return document_; }
  SchemaValidator& validator() { return validator_; }

  // Returns the same set for the same list.
  ValueSet* SetOf(const std::vector<const Schema*>& schemas);
  ValueSet* SetOfShapes(std::vector<ValueShape> shapes);
  ValueSet* root() { return SetOf({&document_.root()}); }
  ValueSet* anything() const { return anything_; }
  ValueSet* nothing() const { return nothing_; }

  const std::vector<ValueShape>& Shapes(ValueSet* set);
  // Whether Shapes may be called for `set` from within another call of it.
  bool CanNormalize(const ValueSet* set) const;
  Types TypesOf(ValueSet* set);
  // Returns false only if no value is in both sets.
  bool MayOverlap(ValueSet* first, ValueSet* second);
  // Returns the schema whose path stands for `shape` in a message.
  const Schema& OwnerOf(const ValueShape& shape) const {
    return shape.schemas.empty() ? document_.root() : *shape.schemas.back();
  }

  // Returns what the patterns and formats of `shape` allow, or null if it has none.
  const Automaton* Strings(const ValueShape& shape);
  // Returns what the schemas of `shape` allow as the value of `key`.
  ValueSet* ValuesOfKey(const ValueShape& shape, std::string_view key);

 private:
  // An option of `oneOf` that is not the chosen one, or a schema that is negated.
  struct Exclusion {
    const Schema* owner;
    const Schema::Alternatives* alternatives;  // Null if `owner->negated` is meant.
    size_t chosen;
  };
  // One way to choose among the alternatives of some schemas.
  struct Branch {
    std::vector<const Schema*> schemas;
    std::vector<Exclusion> exclusions;
    Types types = kAllTypes;
  };

  void Expand(const Schema& schema, std::vector<Branch>& branches);
  void Choose(const Schema& owner, const Schema::Alternatives& each, std::vector<Branch>& branches);
  // Whether `branch` is for objects, and requires a key for which its constants leave no value.
  bool HasClashingTags(const Branch& branch);
  ValueShape Merge(const Branch& branch);
  void FilterLiterals(ValueShape& shape);
  // These two narrow `strings`, for which null stands for all.
  const Automaton* WithPattern(const Automaton* strings, const Schema& schema,
                               std::string_view keyword, std::string_view pattern, Reading reading);
  const Automaton* WithFormat(const Automaton* strings, const Schema& schema);
  void MergeItems(ValueShape& shape);
  void MergeProperties(ValueShape& shape);
  void Exclude(const Exclusion& exclusion, std::vector<ValueShape>& shapes);

  SchemaDocument& document_;
  Budget& budget_;
  SchemaValidator validator_;
  std::deque<ValueSet> sets_;
  std::map<std::vector<const Schema*>, ValueSet*> sets_by_schemas_;
  std::map<std::pair<const Automaton*, const Automaton*>, const Automaton*> intersections_;
  ValueSet *anything_, *nothing_;
  Subtraction subtraction_{*this};
  size_t depth_ = 0;
  // The schemas whose allOf is being expanded, which will join every branch afterwards.
  std::vector<const Schema*> enclosing_;
};

}  // namespace sluice
