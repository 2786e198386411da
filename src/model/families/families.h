// The model families that Sluice runs. Each has one file in this folder, which reads its
// config.json and describes its layers. docs/internals/add-a-family.md shows how to add one.
#pragma once

#include <string>
#include <string_view>

#include "model/checkpoint/model_config.h"

namespace sluice {

// Chooses the family by `model_type`. `source` names the file in errors. Throws kCheckpoint for
// what is malformed or not supported.
ModelConfig ParseModelConfig(std::string_view json, const std::string& source);

}  // namespace sluice
