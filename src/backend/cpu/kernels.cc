// Highway compiles this file once for each instruction set.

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

#include "backend/packed.h"
#include "base/rounding.h"

// The older targets do not fuse the multiply-add, and the newer ones add nothing that we use.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3 | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {
namespace {

// Each part uses only those before it.
// clang-format off
#include "backend/cpu/kernels/vectors.h"
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/rowwise.h"
#include "backend/cpu/kernels/weights.h"
#include "backend/cpu/kernels/packed_weights.h"
#include "backend/cpu/kernels/packing.h"
#include "backend/cpu/kernels/multiply.h"
#include "backend/cpu/kernels/outer_product.h"
#include "backend/cpu/kernels/delta_rule.h"
#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/probes.h"
// clang-format on

constexpr Kernels kKernels = {
    .isa = kWide ? Isa::kAvx512 : Isa::kAvx2,
    .lanes = kLanes,
    .tile_rows = kTileInputs,
    .pack_tile = PackTile,
    .multiply = Multiply,
    .multiply_transposed = MultiplyTransposed,
    .pack_weights = PackWeights,
    .rms_norm = RmsNorm,
    .mix_row = MixRow,
    .add_scaled = AddScaled,
    .sigmoid = SigmoidInPlace,
    .sigmoid_gate = SigmoidGate,
    .situ = Situ,
    .short_convolution = ShortConvolution,
    .delta_rule_head = DeltaRuleHead,
    .attend = Attend,
    .read_memory = ReadMemory,
    .fused_multiply_adds = FusedMultiplyAdds,
};

}  // namespace
}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HWY_TARGET

#if HWY_ONCE
namespace sluice {
namespace {

std::vector<const cpu::Kernels*> SupportedKernels() {
  std::vector<const cpu::Kernels*> supported;
  const auto add = [&](int64_t target, const cpu::Kernels* kernels) {
    if (kernels != nullptr && (hwy::SupportedTargets() & target) != 0) supported.push_back(kernels);
  };
  using namespace cpu;
  add(HWY_AVX3, HWY_CHOOSE_AVX3(kKernels));
  add(HWY_AVX2, HWY_CHOOSE_AVX2(kKernels));
  return supported;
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
  Fail(ErrorKind::kUsage, "Sluice needs an x86-64 processor with AVX2 and FMA; this one has not.");
}

}  // namespace sluice
#endif  // HWY_ONCE
