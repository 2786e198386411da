// How a family's file names its tensors. The same description opens a checkpoint, writes a stand-in
// and sizes a model from its config alone: only the TensorSource differs.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "weights/safetensors/safetensors.h"
#include "weights/store/weight_ref.h"

namespace sluice {

// What a tensor is for. This decides which forms the reader accepts, and what synth fills it with.
enum class TensorRole : uint8_t {
  // These are multiplied, and so lie in the store's blocks.
  kMatrix,
  kMxfp4Codes,
  kMxfp4Scales,
  kFp8Codes,
  kFp8Scales,  // They may be E8M0, BF16 or F32.
  // From here on they are looked up.
  kEmbedding,
  kIntegers,
  // From here on they may be stored as F32 or BF16.
  kGain,
  kGainLessOne,
  kMixerRow,
  kConvolution,
  kDecayBias,
  kBias,
  // From here on they may have any shape, with at least the elements before the padding.
  kDecayRate,
  kTableScale,
};

constexpr bool IsLookedUp(TensorRole role) { return role >= TensorRole::kEmbedding; }
constexpr bool TakesEitherFloat(TensorRole role) { return role >= TensorRole::kGain; }
constexpr bool TakesAnyShape(TensorRole role) { return role >= TensorRole::kDecayRate; }

// Gives each element of a tensor of integers a value that a stand-in can run with.
using ValidIntegers = std::function<int64_t(uint64_t index)>;

// One tensor as it is published. The views last for the call that it is passed to.
struct TensorSpec {
  std::string_view name;
  TensorRole role;
  DType dtype;
  std::span<const uint64_t> shape;
  std::optional<size_t> layer;  // Absent for the embedding and what follows the last layer.
  size_t padding = 0;           // So many of its last elements are not used.
  ValidIntegers integers;
};

struct TensorSource {
  // Says where the tensor lies. Throws kCheckpoint if it is missing or does not match.
  std::function<TensorRef(const TensorSpec&)> bind;
  // Returns a tensor's type as its file spells it, or "" if there is no such tensor. It is null
  // where there are no files, and the family then describes the published layout.
  std::function<std::string_view(std::string_view name)> stored_type;
  // Leaves out the tensors whose names start with `prefix`.
  std::function<void(std::string_view prefix)> skip = [](std::string_view) {};
  std::string file;  // The one that lists the tensors, for errors.
};

// A place in the tree of tensor names, such as "model.layers.3.self_attn.".
class TensorScope {
 public:
  // Binds a matrix that may be quantised, or returns none if it is BF16. `published_quantized` is
  // false for the kinds of matrix that a maker leaves in BF16.
  using QuantizedBinder =
      std::function<WeightRef(const TensorScope& scope, const std::string& name, size_t rows,
                              size_t cols, bool published_quantized)>;

  TensorScope(const TensorSource& source, std::string prefix)
      : source_(source), prefix_(std::move(prefix)) {}

  const TensorSource& source() const { return source_; }
  const std::string& prefix() const { return prefix_; }
  TensorScope In(const std::string& name) const {
    TensorScope inner = *this;
    inner.prefix_.append(name).push_back('.');
    return inner;
  }
  TensorScope InLayer(size_t l) const {
    TensorScope inner = In(std::to_string(l));
    inner.layer_ = l;
    return inner;
  }
  // `binder` may be empty, and must outlive the result and the scopes within it.
  TensorScope With(const QuantizedBinder& binder) const {
    TensorScope same = *this;
    same.quantized_ = binder ? &binder : nullptr;
    return same;
  }

  // These two let a family choose between the layouts in which its models are saved. Where there
  // are no files they return `published`.
  bool Has(const std::string& name, bool published = false) const {
    return source_.stored_type ? !source_.stored_type(prefix_ + name).empty() : published;
  }
  bool HasType(const std::string& name, DType dtype, bool published) const {
    return source_.stored_type ? source_.stored_type(prefix_ + name) == DTypeName(dtype)
                               : published;
  }

  TensorRef Tensor(std::string_view name, TensorRole role, DType dtype,
                   std::initializer_list<uint64_t> shape, size_t padding = 0) const {
    return source_.bind({std::string(prefix_).append(name), role, dtype, shape, layer_, padding});
  }
  TensorRef Integers(const std::string& name, std::initializer_list<uint64_t> shape,
                     ValidIntegers valid) const {
    return source_.bind(
        {prefix_ + name, TensorRole::kIntegers, DType::kI64, shape, layer_, 0, std::move(valid)});
  }
  // The rest bind NAME.weight.
  WeightRef Matrix(const std::string& name, size_t rows, size_t cols,
                   bool published_quantized = true) const {
    if (quantized_ != nullptr) {
      if (const WeightRef matrix = (*quantized_)(*this, name, rows, cols, published_quantized))
        return matrix;
    }
    return WeightRef::Bf16(
        Tensor(name + ".weight", TensorRole::kMatrix, DType::kBf16, {rows, cols}));
  }
  // For a kind of matrix that is published in BF16 even in a quantised edition.
  WeightRef PlainMatrix(const std::string& name, size_t rows, size_t cols) const {
    return Matrix(name, rows, cols, /*published_quantized=*/false);
  }
  TensorRef Gain(const std::string& name, size_t width, TensorRole role = TensorRole::kGain) const {
    return Tensor(name + ".weight", role, DType::kBf16, {width});
  }

 private:
  const TensorSource& source_;
  std::string prefix_;
  std::optional<size_t> layer_;
  const QuantizedBinder* quantized_ = nullptr;
};

}  // namespace sluice
