#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "model/checkpoint/model_config.h"
#include "model/checkpoint/model_tensors.h"

namespace sluice {

// What a tensor is for. This decides which forms the reader accepts, and what synth fills it with.
enum class TensorRole : uint8_t {
  // In exactly the published type.
  kEmbedding,
  kMatrix,
  kMxfp4Codes,
  kMxfp4Scales,
  // F32 or BF16.
  kGain,
  kMixerRow,
  kConvolution,
  kDecayBias,
  kRouterBias,
  kDecayRate,  // Also of any shape, with at least the elements that `shape` has.
};

constexpr bool TakesEitherFloat(TensorRole role) { return role >= TensorRole::kGain; }

// One tensor as it is published. The views last for the call that it is passed to.
struct TensorSpec {
  std::string_view name;
  TensorRole role;
  DType dtype;
  std::span<const uint64_t> shape;
  std::optional<size_t> layer;  // Absent for the embedding and what follows the last layer.
};

using TensorBinder = std::function<TensorRef(const TensorSpec&)>;

// The one description of a text model's tensors: calls `bind` for each that `config` implies,
// and puts what it returns in that tensor's place.
ModelTensors BindTensors(const ModelConfig& config, const TensorBinder& bind);

}  // namespace sluice
