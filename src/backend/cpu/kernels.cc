// Assembles the CPU kernels from the parts in kernels/, and chooses among their instruction sets.
// Highway compiles this file once for each set.

#include "backend/cpu/kernels.h"
#include "base/error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "backend/cpu/targets.h"
#include "backend/formats/packed.h"
#include "base/rounding.h"

#ifndef HWY_COMPILE_ONLY_STATIC
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels.cc"
#include <hwy/foreach_target.h>
#endif
#include <hwy/highway.h>

#if defined(__aarch64__) || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {
namespace {

// Each part uses only those before it.
// clang-format off
#include "backend/cpu/kernels/vectors.h"
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/rowwise.h"
#include "backend/cpu/kernels/mixing.h"
#include "backend/cpu/kernels/weights.h"
#include "backend/cpu/kernels/fp8_weights.h"
#include "backend/cpu/kernels/packed_weights.h"
#include "backend/cpu/kernels/packing.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/matmul_by_chains.h"
#include "backend/cpu/kernels/outer_product.h"
#include "backend/cpu/kernels/delta_rule.h"
#include "backend/cpu/kernels/attention.h"
// clang-format on

constexpr Kernels kKernels = {
    .isa = kIsa,
    .lanes = kLanes,
    .tile_rows = kTileInputs,
    .chain_tile_rows = kChainTileRows,
    .pack_tile = PackTile,
    .matmul = MatMul,
    .pack_chain_tile = PackChainTile,
    .matmul_by_chains = MatMulByChains,
    .matmul_transposed = MatMulTransposed,
    .pack_weights = PackWeights,
    .rms_norm = RmsNorm,
    .mix_row = MixRow,
    .add_scaled = AddScaled,
    .sigmoid = SigmoidInPlace,
    .sigmoid_gate = SigmoidGate,
    .sqrt_softplus = SqrtSoftplus,
    .gelu = Gelu,
    .glu = Glu,
    .mix_streams = MixStreams,
    .segmented_dot = SegmentedDot,
    .stream_weights = StreamWeights,
    .pool = Pool,
    .short_convolution = ShortConvolution,
    .delta_rule_head = DeltaRuleHead,
    .attend_to_block = AttendToBlock,
    .merge_sums = MergeSums,
    .sink_weight = SinkWeight,
    .score_keys = ScoreKeys,
};

}  // namespace
}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HWY_TARGET

#if HWY_ONCE
namespace sluice {
namespace {

std::vector<const cpu::Kernels*> SupportedKernels() {
#if defined(__aarch64__)
  return {&cpu::HWY_NAMESPACE::kKernels};
#else
  std::vector<const cpu::Kernels*> supported;
  const auto add = [&](int64_t target, const cpu::Kernels* kernels) {
    if (kernels != nullptr && (hwy::SupportedTargets() & target) != 0) supported.push_back(kernels);
  };
  using namespace cpu;
  add(HWY_AVX3, HWY_CHOOSE_AVX3(kKernels));
  add(HWY_AVX2, HWY_CHOOSE_AVX2(kKernels));
  return supported;
#endif
}

}  // namespace

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas;
  for (const cpu::Kernels* kernels : SupportedKernels()) isas.push_back(kernels->isa);
  return isas;
}

const cpu::Kernels& cpu::KernelsFor(std::optional<Isa> isa) {
  for (const Kernels* kernels : SupportedKernels()) {
    if (!isa || kernels->isa == *isa) return *kernels;
  }
  if (isa) Fail(ErrorKind::kUsage, "this processor has no {}. Leave out --isa.", IsaName(*isa));
  Fail(ErrorKind::kUsage,
       "this processor has neither AVX2 with FMA, nor NEON. Sluice needs one of them.");
}

}  // namespace sluice
#endif  // HWY_ONCE
