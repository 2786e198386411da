// How a family's file names its tensors. The same description opens a checkpoint, writes a stand-in
// and sizes a model from its config alone: only the TensorSource differs.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "weights/store/weight_ref.h"

namespace sluice {

// What a tensor is for. This decides which forms the reader accepts, and what synth fills it with.
enum class TensorRole : uint8_t {
  // These four must be stored in exactly the published type.
  kEmbedding,
  kMatrix,
  kMxfp4Codes,
  kMxfp4Scales,
  // These may be stored as F32 or BF16. TakesEitherFloat relies on their coming last.
  kGain,
  kMixerRow,
  kConvolution,
  kDecayBias,
  kRouterBias,
  kDecayRate,  // It may have any shape, with at least the elements before the padding.
};

constexpr bool TakesEitherFloat(TensorRole role) { return role >= TensorRole::kGain; }

// One tensor as it is published. The views last for the call that it is passed to.
struct TensorSpec {
  std::string_view name;
  TensorRole role;
  DType dtype;
  std::span<const uint64_t> shape;
  std::optional<size_t> layer;  // Absent for the embedding and what follows the last layer.
  size_t padding = 0;           // So many of its last elements are not used.
};

struct TensorSource {
  // Says where the tensor lies. Throws kCheckpoint if it is missing or does not match.
  std::function<TensorRef(const TensorSpec&)> bind;
  // Lets a family choose between the layouts in which its models are saved.
  std::function<bool(std::string_view name)> has = [](std::string_view) { return false; };
  // Leaves out the tensors whose names contain `part`, and says whether there are any.
  std::function<bool(std::string_view part)> skip = [](std::string_view) { return false; };
  std::string file;  // The one that lists the tensors, for errors.
};

// A place in the tree of tensor names, such as "model.layers.3.self_attn.".
class TensorScope {
 public:
  TensorScope(const TensorSource& source, std::string prefix, std::optional<size_t> layer = {})
      : source_(source), prefix_(std::move(prefix)), layer_(layer) {}

  const TensorSource& source() const { return source_; }
  TensorScope In(const std::string& name) const { return {source_, prefix_ + name + ".", layer_}; }
  TensorScope InLayer(size_t l) const { return {source_, prefix_ + std::to_string(l) + ".", l}; }
  bool Has(const std::string& name) const { return source_.has(prefix_ + name); }

  TensorRef Tensor(std::string_view name, TensorRole role, DType dtype,
                   std::initializer_list<uint64_t> shape, size_t padding = 0) const {
    return source_.bind({std::string(prefix_).append(name), role, dtype, shape, layer_, padding});
  }
  // These two bind NAME.weight, which is BF16.
  WeightRef Matrix(const std::string& name, size_t rows, size_t cols) const {
    return WeightRef::Bf16(
        Tensor(name + ".weight", TensorRole::kMatrix, DType::kBf16, {rows, cols}));
  }
  TensorRef Gain(const std::string& name, size_t width) const {
    return Tensor(name + ".weight", TensorRole::kGain, DType::kBf16, {width});
  }

 private:
  const TensorSource& source_;
  std::string prefix_;
  std::optional<size_t> layer_;
};

}  // namespace sluice
