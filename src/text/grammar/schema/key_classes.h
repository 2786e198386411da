// Divides the keys that an object does not name by the schemas of their values, which
// patternProperties and additionalProperties decide.
#pragma once

#include <cstdint>
#include <vector>

#include "text/grammar/schema/normalizer.h"

namespace sluice {

struct KeyClass {
  const Automaton* keys;  // Null stands for all. The document owns it.
  uint32_t max_length;
  ValueSet* values;
};

// Returns the classes of the further keys that the model may write in `object`. No key is in two of
// them, and none is the key of one of its properties.
std::vector<KeyClass> KeyClassesOf(const ValueShape& object, Normalizer& normalizer);

}  // namespace sluice
