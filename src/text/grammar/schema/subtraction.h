// Takes from shapes the values that fit a schema, which is what `not`, oneOf and `if` need. A value
// fails a schema if it fails any one keyword, so the rest is a union with a part for each keyword.
// A subtraction only narrows: it never lets the model write a key that the shape did not.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "text/grammar/schema/value_shape.h"

namespace sluice {

class Normalizer;

class Subtraction {
 public:
  struct Rest {
    // Whether no value was taken away. Then the other fields do not count.
    bool whole = false;
    std::vector<ValueShape> shapes;
    // Whether values that do not fit the schema may have been taken too, since no shape describes
    // them.
    bool inexact = false;
  };

  explicit Subtraction(Normalizer& normalizer) : normalizer_(normalizer) {}

  Rest FromAll(const std::vector<ValueShape>& shapes, const Schema& schema);

 private:
  // The same as a Rest, for the values of an item or a property. Null stands for none.
  struct InnerRest {
    ValueSet* values = nullptr;
    bool whole = false, inexact = true;
  };

  Rest From(const ValueShape& shape, const Schema& schema);
  InnerRest FromSet(ValueSet* set, const Schema* schema);
  Rest FromLiterals(const ValueShape& shape, const Schema& schema);
  Rest FromEachType(const ValueShape& shape, const Schema& schema);
  // Each of these adds to `rest` the parts of `shape` that fail some keywords of `schema`.
  void AddCombinations(const ValueShape& shape, const Schema& schema, Rest& rest);
  void AddNumbers(const ValueShape& shape, const Schema& schema, Rest& rest);
  void AddStrings(const ValueShape& shape, const Schema& schema, Rest& rest);
  void AddArrays(const ValueShape& shape, const Schema& schema, Rest& rest);
  void AddByKeys(const ValueShape& shape, const Schema& schema, Rest& rest);
  void AddByValue(const ValueShape& shape, const ValueShape::Property& property,
                  const Schema& schema, Rest& rest);
  void AddObjects(const ValueShape& shape, const Schema& schema, Rest& rest);
  // `possible` is the part of the shape's `counts` that its values can have.
  void AddCounts(const ValueShape& shape, CountRange ValueShape::*counts, CountRange possible,
                 CountRange allowed, Rest& rest);
  ValueShape& AddCopy(const ValueShape& shape, Rest& rest);
  ValueShape::Property PropertyOf(const ValueShape& shape, std::string_view key);
  void AddWith(const ValueShape& shape, const ValueShape::Property& property, Rest& rest);

  Normalizer& normalizer_;
  std::map<std::pair<const ValueSet*, const Schema*>, InnerRest> inner_rests_;
  size_t depth_ = 0;
};

}  // namespace sluice
