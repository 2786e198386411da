// Reads the keywords of a JSON Schema of any draft from 3 to 2020-12. Unknown keywords are ignored.
#pragma once

#include "text/grammar/schema/document.h"

namespace sluice {

// Adds `root` to the empty `document`, and all subschemas that it leads to. A keyword that is
// malformed or unsupported goes to CannotEnforce. Afterwards no subschema leads back to itself but
// through an item or a property.
void ReadSchemas(const Json& root, SchemaDocument& document);

}  // namespace sluice
