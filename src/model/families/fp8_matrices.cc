#include "model/families/fp8_matrices.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <set>

#include "base/rounding.h"
#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

struct Fp8Layout {
  size_t block_rows = 128, block_cols = 128;
  std::string scale_name;
  DType scale_type;
  std::set<std::string> unquantized;  // These modules are BF16 in a stand-in.
};

WeightRef BindFp8(const std::shared_ptr<const Fp8Layout>& layout, const TensorScope& scope,
                  const std::string& name, size_t rows, size_t cols, bool published_quantized) {
  const std::string scale_name = name + "." + layout->scale_name;
  if (!scope.Has(scale_name,
                 published_quantized && !layout->unquantized.contains(scope.prefix() + name)))
    return {};
  if (cols % fp8::kMinBlockCols != 0) {
    Refuse("tensor {} has {} columns, but Sluice multiplies FP8 only in multiples of {}.",
           Quoted(scope.prefix() + name + ".weight"), cols, fp8::kMinBlockCols);
  }
  const TensorRef codes =
      scope.Tensor(name + ".weight", TensorRole::kFp8Codes, DType::kE4m3, {rows, cols});
  const TensorRef scales =
      scope.Tensor(scale_name, TensorRole::kFp8Scales, layout->scale_type,
                   {DivideUp(rows, layout->block_rows), DivideUp(cols, layout->block_cols)});
  return {WeightFormat::kFp8,
          static_cast<uint32_t>(rows),
          static_cast<uint32_t>(cols),
          codes,
          scales,
          {static_cast<uint8_t>(std::countr_zero(layout->block_rows)),
           static_cast<uint8_t>(std::countr_zero(layout->block_cols)),
           static_cast<fp8::ScaleType>(scales.element_bytes())}};
}

}  // namespace

TensorScope::QuantizedBinder ReadFp8(const ConfigObject& owner, const std::string& scale_name,
                                     DType scale_type) {
  if (!owner.Has("quantization_config")) return nullptr;
  const ConfigObject config = owner.Object("quantization_config");
  config.RequireText("quant_method", "fp8");
  if (config.Has("fmt")) config.RequireText("fmt", "e4m3");
  const std::vector<std::string> unquantized = config.Texts("modules_to_not_convert");
  Fp8Layout layout = {.scale_name = scale_name,
                      .scale_type = scale_type,
                      .unquantized = {unquantized.begin(), unquantized.end()}};
  if (config.Has("weight_block_size")) {
    const std::vector<size_t> sides = config.Integers("weight_block_size", 1, fp8::kMaxBlockSide);
    if (sides.size() != 2 || !std::ranges::all_of(sides, std::has_single_bit<size_t>) ||
        sides[1] < fp8::kMinBlockCols)
      config.Unsupported("weight_block_size",
                         "two powers of two, of which the second is at least 32");
    layout.block_rows = sides[0];
    layout.block_cols = sides[1];
  }
  return std::bind_front(BindFp8, std::make_shared<const Fp8Layout>(std::move(layout)));
}

}  // namespace sluice
