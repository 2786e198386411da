// The SIMD instruction sets for which the CPU back end has kernels. All give the same bits.
#pragma once

#include <string_view>
#include <vector>

namespace sluice {

enum class Isa { kAvx512, kAvx2, kNeon };

constexpr std::string_view IsaName(Isa isa) {
  return isa == Isa::kAvx512 ? "avx512" : isa == Isa::kAvx2 ? "avx2" : "neon";
}

// Lists the instruction sets that this CPU has, the fastest first.
std::vector<Isa> SupportedIsas();

}  // namespace sluice
