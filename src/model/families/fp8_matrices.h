// Checkpoints whose `quantization_config` says "fp8". A matrix that has a tensor of scales beside
// it is FP8, and every other one BF16.
#pragma once

#include <string>

#include "model/checkpoint/config_object.h"
#include "model/checkpoint/tensor_scope.h"

namespace sluice {

// Returns a binder for TensorScope::With, which is empty if `owner` has no `quantization_config`.
// The scales of NAME.weight are NAME.`scale_name`, and are published as `scale_type`. Throws
// kCheckpoint for any other quantisation.
TensorScope::QuantizedBinder ReadFp8(const ConfigObject& owner, const std::string& scale_name,
                                     DType scale_type);

}  // namespace sluice
