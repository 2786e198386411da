// The formats in which weight matrices lie in memory, and the one table of their sizes. Kernels
// decode a format as they multiply, so published weights are used as they lie in their files. The
// steps for adding a format are listed above the enum.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/formats/int8.h"

namespace sluice {

// To add a format:
// 1. Add it here and to TraitsOf. That is enough to slice, cache and upload it, provided that its
//    codes and its scales are two row-major arrays, that rows are whole groups, and that no scale
//    is shared between rows. Otherwise Matrix needs a case for it, as it has for kFp8.
// 2. CPU: write a row decoder like Int8Row in cpu/kernels/weights.h, and add a case to MatMul in
//    cpu/kernels/matmul.h. A decoder starts at any multiple of 32 columns, so if groups are longer
//    than that, it may start inside one.
// 3. CUDA: add cases to CanMultiplyDirectly and MultiplyDirectly in cuda/kernels/chains.cu, and to
//    FillPanels and WideningKernel in cuda/kernels/panel.cu. The latter two convert weights to
//    BF16. If that would lose bits, CanMultiplyDirectly must always return true.
// 4. Vulkan: decode it in vulkan/shaders/weights.glsl, matvec.comp and tile_matmul.comp, list its
//    shaders in vulkan/CMakeLists.txt, and choose them in vulkan/kernels/matmul.cc.
// 5. If its tensors have a new element type, add that to DType (weights/safetensors/tensor_ref.h)
//    and DTypeName. Give them a TensorRole (model/checkpoint/tensor_scope.h), and random values for
//    stand-ins in tools/synth/random_weights.cc.
// 6. In the family's file, accept the format in `quantization_config`, and return WeightRefs in it.
//    model/families/fp8_matrices.cc does that for FP8.
// 7. Test it against a plain loop in tests/backend/matmul_test.cc, and add it to kFormats in
//    tests/engine/gpu/cuda_test.cc.
//
// Backend::MatMulTransposed takes only kBf16 and kPacked, and the drafter and the vision tower only
// kBf16.
enum class WeightFormat : uint8_t {
  kBf16,
  kMxfp4,   // Two E2M1 codes in a byte, the even column low, and one E8M0 scale for each group.
  kPacked,  // BF16 in the lossless form of backend/formats/packed.h.
  kInt8,    // BF16 rounded to the form of backend/formats/int8.h.
  kFp8,     // E4M3 codes with a scale for each block, as in backend/formats/fp8.h.
};

inline constexpr size_t kMxfp4GroupColumns = 32;

struct FormatTraits {
  size_t code_bits;        // The bits of one weight's code. It is 0 if rows have no fixed length.
  size_t group_cols = 1;   // So many neighbouring weights of a row share a scale.
  size_t scale_bytes = 0;  // The size of one scale. It is 0 if a row has none of its own.

  constexpr size_t CodeBytes(size_t cols) const { return cols * code_bits / 8; }
  constexpr size_t ScaleBytes(size_t cols) const { return cols / group_cols * scale_bytes; }
};

constexpr FormatTraits TraitsOf(WeightFormat format) {
  switch (format) {
    case WeightFormat::kBf16:
      return {16};
    case WeightFormat::kMxfp4:
      return {4, kMxfp4GroupColumns, 1};
    case WeightFormat::kInt8:
      return {8, int8::kGroupWeights, 2};
    case WeightFormat::kFp8:
      return {8};
    case WeightFormat::kPacked:
      break;
  }
  return {0};
}

}  // namespace sluice
